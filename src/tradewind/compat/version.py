"""The release of Airflow that Tradewind reports to code that asks."""

version = "3.4.1"


def get_base_airflow_version_tuple() -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def __getattr__(name: str) -> bool:
    """Flags such as AIRFLOW_V_3_1_PLUS."""
    match name.split("_"):
        case ["AIRFLOW", "V", *numbers, "PLUS"] if all(map(str.isdigit, numbers)):
            return get_base_airflow_version_tuple() >= tuple(map(int, numbers))
    raise AttributeError(name)
