from tradewind.model.errors import UserError


class AirflowConfigException(UserError):
    """A setting is missing or unusable. DAG code catches it under this name."""
