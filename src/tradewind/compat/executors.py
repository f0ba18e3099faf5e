"""The executor objects that Airflow 1.10 files give to `SubDagOperator`. The site's executor runs those tasks."""


class BaseExecutor:
    def __init__(self, parallelism: int | None = None) -> None:
        if parallelism is not None:
            raise TypeError("An executor's parallelism has no effect here. Set max_active_tasks on the subdag.")


class LocalExecutor(BaseExecutor):
    pass


class SequentialExecutor(BaseExecutor):
    pass


class CeleryExecutor(BaseExecutor):
    pass


def get_default_executor() -> BaseExecutor:
    return BaseExecutor()
