import pytest

from tradewind.service import layout
from tradewind.service.layout import Box, Group, Link


def test_boxes_follow_their_links_from_the_left_and_lie_inside_their_groups():
    boxes = [Box('a"\\N', 100, 40), Box("b", 100, 40, "outer"), Box("c", 100, 40, "inner")]
    links = [Link('a"\\N', "b", label_width=80), Link("b", "c")]
    placed = layout.arrange(boxes, links, [Group("inner", 50, "outer"), Group("outer", 50), Group("empty", 50)])
    a, b, c = placed.boxes.values()
    assert a.x + a.width < placed.routes[0].label[0] < b.x < c.x
    assert list(placed.groups) == ["outer", "inner"]
    for inside, around in [(c, placed.groups["inner"]), (placed.groups["inner"], placed.groups["outer"])]:
        assert around.x < inside.x and inside.x + inside.width < around.x + around.width
        assert around.y < inside.y and inside.y + inside.height < around.y + around.height


def test_a_layout_that_runs_out_of_time_says_so_and_is_not_tried_again(monkeypatch):
    boxes = [Box("never finished", 10, 10)]
    for limit in (0.001, 60):
        monkeypatch.setattr(layout, "TIME_LIMIT", limit)
        with pytest.raises(layout.TooComplexError, match=r"within 0\.001 seconds"):
            layout.arrange(boxes, [])


def test_boxes_with_the_same_links_read_downwards_and_their_routes_follow_them():
    names = ["a", "b", "c", "d"]
    boxes = [Box("root", 100, 40), *(Box(name, 100, 40, "group") for name in names)]
    placed = layout.arrange(boxes, [Link("root", name) for name in names], [Group("group", 50)])
    assert sorted(names, key=lambda name: placed.boxes[name].y) == names
    ends = [f"{placed.boxes[name].x},{placed.boxes[name].y + 20}" for name in names]
    assert [route.path.split()[-1] for route in placed.routes] == ends
