"""The operators behind `@task.kubernetes` and `@task.kubernetes_cmd`."""

import base64
import io
import zipfile
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from tradewind.integrations.kubernetes.manifests import merged, plain
from tradewind.integrations.kubernetes.operator import XCOM_FILE, KubernetesPodOperator
from tradewind.operators import interpreter_script
from tradewind.operators.interpreters import portable_call
from tradewind.sdk.arguments import InvalidArguments
from tradewind.sdk.callables import complete, determine_kwargs
from tradewind.sdk.decorator import DecoratedOperator
from tradewind.sdk.exceptions import AirflowException
from tradewind.sdk.site import hide

_VARIABLE = "TRADEWIND_CALL"
_LONGEST_VARIABLE = 130_000  # Linux refuses to start a program that has a longer one
# It writes nothing but the result, as the image's file system may be read-only.
_BOOTSTRAP = f"""\
import base64, importlib, io, json, os, sys, zipfile
archive = zipfile.ZipFile(io.BytesIO(base64.b64decode(os.environ.pop("{_VARIABLE}"))))
script = dict(__name__="script")
exec(archive.read("script"), script)
result = script["perform"](script["load"](importlib.import_module(sys.argv[1]), zipfile.Path(archive, "call")))
for path in sys.argv[2:]:
    with open(path, "w") as file:
        json.dump(result, file)
"""


class _KubernetesDecoratedOperator(DecoratedOperator, KubernetesPodOperator):
    """The image needs Python 3.9 or newer as `python`, and nothing of Tradewind's."""

    template_fields: Sequence[str] = ("op_args", "op_kwargs", *KubernetesPodOperator.template_fields)
    custom_operator_name = "@task.kubernetes"

    def __init__(self, *, use_dill: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.cmds or self.arguments:
            raise InvalidArguments(f"Task {self.task_id!r} runs its function, so it takes neither cmds nor arguments.")
        self.use_dill = use_dill

    def _own_part(self) -> dict[str, Any]:
        serializer, packed = "dill" if self.use_dill else "pickle", io.BytesIO()
        call = portable_call(self.python_callable, self.op_args, self.op_kwargs)
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(interpreter_script.__file__, "script")
            interpreter_script.dump(import_module(serializer), call, zipfile.Path(archive, "call"))  # type: ignore[arg-type]
        text = base64.b64encode(packed.getvalue()).decode()
        if len(text) > _LONGEST_VARIABLE:
            raise AirflowException(
                f"The arguments of task {self.task_id!r} take {len(text) // 1000} kB, and a pod can be given "
                f"{_LONGEST_VARIABLE // 1000}. Put the data in storage, and pass its address."
            )
        hide(text)  # the arguments may hold secrets, which the masker would not know in this form
        command = ["python", "-u", "-c", _BOOTSTRAP, serializer, *([XCOM_FILE] if self.do_xcom_push else [])]
        container = {"command": command, "env": [{"name": _VARIABLE, "value": text}]}
        return merged(plain(super()._own_part()), {"spec": {"containers": [container]}})


class _KubernetesCmdDecoratedOperator(DecoratedOperator, KubernetesPodOperator):
    """The function returns the pod's command, or with `args_only` its arguments."""

    template_fields: Sequence[str] = ("op_args", "op_kwargs", *KubernetesPodOperator.template_fields)
    custom_operator_name = "@task.kubernetes_cmd"

    def __init__(self, *, args_only: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.args_only = args_only

    def execute(self, context: Any) -> Any:
        context.update(self.op_kwargs)
        kwargs = determine_kwargs(self.python_callable, self.op_args, context)
        words = complete(self.python_callable(*self.op_args, **kwargs), context)
        if not (words and isinstance(words, list) and all(isinstance(word, str) for word in words)):
            raise TypeError(f"A @task.kubernetes_cmd function has to return a list of strings, not {words!r}.")
        setattr(self, "arguments" if self.args_only else "cmds", self.render_template(words, context))
        return super().execute(context)
