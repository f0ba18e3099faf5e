"""`DagBag`: the DAGs of a folder, loaded into this process, mostly for tests."""

import sys
import traceback
from datetime import timedelta
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from tradewind import settings
from tradewind.sdk import dagfile
from tradewind.sdk.dag import DAG
from tradewind.sdk.discovery import dag_files, is_zip, might_contain_dag
from tradewind.sdk.exceptions import AirflowDagDuplicatedIdException
from tradewind.sdk.logs import LoggingMixin


class FileLoadStat(NamedTuple):
    file: str
    duration: timedelta
    dag_num: int
    task_num: int
    dags: str


class DagBag(LoggingMixin):
    def __init__(
        self,
        dag_folder: str | Path | None = None,
        include_examples: bool = False,
        safe_mode: bool | None = None,
        read_dags_from_db: bool = False,
        store_serialized_dags: bool | None = None,
        load_op_links: bool = True,
        collect_dags: bool = True,
        bundle_path: str | Path | None = None,
        bundle_name: str | None = None,
    ) -> None:
        """DAGs always come from their files, and Airflow's examples are never among them."""
        if bundle_path and str(bundle_path) not in sys.path:
            sys.path.append(str(bundle_path))
        self.bundle_path, self.bundle_name = bundle_path, bundle_name
        self.dag_folder = dag_folder or settings.current().dags_folder
        self.dags: dict[str, DAG] = {}
        self.import_errors: dict[str, str] = {}
        self.captured_warnings: dict[str, tuple[str, ...]] = {}
        self.dagbag_stats: list[FileLoadStat] = []
        if collect_dags:
            self.collect_dags(safe_mode=safe_mode)

    @property
    def dag_ids(self) -> list[str]:
        return list(self.dags)

    def size(self) -> int:
        return len(self.dags)

    def get_dag(self, dag_id: str, session: object = None) -> DAG | None:
        return self.dags.get(dag_id)

    def bag_dag(self, dag: DAG, root_dag: DAG | None = None) -> None:
        dag.check_cycle()
        dag.resolve_template_files()
        if (known := self.dags.get(dag.dag_id)) and known.fileloc != dag.fileloc:
            raise AirflowDagDuplicatedIdException(dag.dag_id, dag.fileloc, known.fileloc)
        self.dags[dag.dag_id] = dag

    def collect_dags(
        self,
        dag_folder: str | Path | None = None,
        only_if_updated: bool = True,
        include_examples: bool = False,
        safe_mode: bool | None = None,
    ) -> None:
        folder = Path(dag_folder or self.dag_folder).absolute()
        for path in [folder] if folder.is_file() else dag_files(folder):
            self.process_file(str(path), safe_mode=safe_mode)

    def collect_dags_from_db(self) -> None:
        self.collect_dags()

    def process_file(self, filepath: str, only_if_updated: bool = True, safe_mode: bool | None = None) -> list[DAG]:
        path = Path(filepath).absolute()
        safe = settings.current().safe_mode if safe_mode is None else safe_mode
        if not path.is_file() or dagfile.is_being_evaluated(str(path)):
            return []
        if safe and not is_zip(path) and not might_contain_dag(path.read_bytes()):
            return []
        began = monotonic()
        self.import_errors.pop(str(path), None)
        try:
            dags = list(dagfile.evaluate(str(path)).values())
            for dag in dags:
                self.bag_dag(dag)
        except (Exception, SystemExit):
            self.import_errors[str(path)] = traceback.format_exc()
            dags = []
        took, tasks = timedelta(seconds=monotonic() - began), sum(dag.task_count for dag in dags)
        self.dagbag_stats.append(FileLoadStat(str(path), took, len(dags), tasks, str([dag.dag_id for dag in dags])))
        return dags

    def dagbag_report(self) -> str:
        return "\n".join(f"{stat.file}: {stat.dags} in {stat.duration}" for stat in self.dagbag_stats)
