from datetime import UTC, datetime

import jinja2
import pytest

from tradewind import DAG, BaseNotifier, BaseOperator, Param, TaskInstance, literal
from tradewind.sdk.callables import determine_kwargs
from tradewind.sdk.dag import SdkDAG
from tradewind.sdk.exceptions import ParamValidationError

DATE = datetime(2024, 3, 5, tzinfo=UTC)


class Echo(BaseOperator):
    template_fields = ("value",)
    template_ext = (".sql",)

    def __init__(self, value=None, **kwargs):
        super().__init__(**kwargs)
        self.value = value

    def execute(self, context):
        return self.value


def instance(value=None, kind=DAG, **dag_arguments):
    return TaskInstance(Echo(task_id="echo", value=value, dag=kind("d", schedule=None, **dag_arguments)), DATE)


def rendered(value, **dag_arguments):
    return instance(value, **dag_arguments).render_templates().value


def test_an_operator_runs_with_no_dag_and_no_site():
    ti = TaskInstance(Echo(task_id="alone", value="{{ ds }}"), DATE)
    ti.run()
    assert (ti.state, ti.xcom_pull("alone")) == ("success", "2024-03-05")


@pytest.mark.parametrize("text", ["", "plain", "one\n", "two\n\n", "dos\r\nline\r\n", "{ not: markup }", "a\x0cb"])
def test_text_without_markup_comes_out_as_jinja_would_give_it(text):
    assert rendered(text) == jinja2.Template(text).render()


def test_containers_keep_their_types_and_literals_their_text():
    assert rendered({"k": ("{{ ds }}", {"{{ 1 }}"}, literal("{{ ds }}"))}) == {"k": ("2024-03-05", {"1"}, "{{ ds }}")}


def test_a_shared_object_is_rendered_as_a_copy():
    class Target:
        template_fields = ("path",)
        path = "{{ ds }}"

    shared = Target()
    assert [each.path for each in rendered([shared, shared])] == ["2024-03-05", "2024-03-05"]
    assert shared.path == "{{ ds }}"


def test_a_template_file_saved_with_a_byte_order_mark_is_read_without_it(tmp_path):
    (tmp_path / "q.sql").write_text("SELECT '{{ ds }}'", encoding="utf-8-sig")
    assert rendered("q.sql", template_searchpath=tmp_path) == "SELECT '2024-03-05'"


@pytest.mark.parametrize("native", [False, True])
def test_an_undefined_name_is_an_error_that_names_the_field(native):
    with pytest.raises(jinja2.UndefinedError, match=r"(?s)'nope'.*field 'value'"):
        rendered("{{ nope }}", render_template_as_native_obj=native)


def test_templates_cannot_reach_the_interpreter():
    with pytest.raises(jinja2.exceptions.SecurityError):
        rendered("{{ ds.__class__.__mro__ }}")


def test_removed_context_names_are_undefined_in_dialect_3_but_attributes_work():
    context = instance(kind=SdkDAG).get_template_context()
    with pytest.raises(jinja2.UndefinedError, match="yesterday_ds"):
        rendered("{{ yesterday_ds }}", kind=SdkDAG)
    assert rendered("{{ dag_run.execution_date | ds }} {{ ti.execution_date | ds }}", kind=SdkDAG) == (
        "2024-03-05 2024-03-05"
    )
    assert determine_kwargs(lambda execution_date=None, test_mode="own": None, (), context) == {}
    assert "execution_date" not in determine_kwargs(lambda **kwargs: None, (), context)


def test_a_lazy_value_that_a_function_names_can_be_compared_with_none():
    def is_first(**kwargs):
        return kwargs["prev_start_date_success"] is None

    assert is_first(**determine_kwargs(is_first, (), instance().get_template_context()))


def test_the_runs_conf_is_checked_against_a_params_schema():
    ti = instance(params={"size": Param(1, type="integer")})
    ti.dag_run.conf = {"size": "big"}
    with pytest.raises(ParamValidationError, match="size: 'big' is not of type 'integer'"):
        ti.get_template_context()["params"]


def test_a_notifier_is_rendered_anew_for_each_call():
    sent = []

    class Note(BaseNotifier):
        template_fields = ("text",)
        text = "{{ run_id }}"

        def notify(self, context):
            sent.append(self.text)

    note = Note()
    note({"run_id": "one"}), note({"run_id": "two"})
    assert sent == ["one", "two"]
