"""Count how many of the DAG files in other people's repositories load, and what stops the rest.

    unshare -n python compatibility/load.py CHECKOUTS [--stand-ins]

CHECKOUTS has each repository of `repositories.tsv` as `owner/name`, at its commit. Loading a file runs its code.
"""

import argparse
import csv
import multiprocessing
import os
import re
import signal
import sys
import traceback
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import stand_ins

import tradewind
from tradewind import compat, settings
from tradewind.sdk import dagfile, site
from tradewind.sdk.describe import describe
from tradewind.sdk.discovery import dag_files, might_contain_dag

MAKES_A_DAG = re.compile(rb"\bDAG\s*\(|@(\w+\.)*(dag|asset)\b")
OWN_CODE = str(Path(tradewind.__file__).parent)
TIME_LIMIT = 20


def cause_of(error):
    """Where in doubt, the fault is Tradewind's: raised by its code, or about one of its modules or objects."""
    message = str(error)
    if "provider package" in message:
        return "a missing provider"
    if re.search("tradewind (variables set|connections add)", message):
        return "a missing Variable or Connection"
    if isinstance(error, ModuleNotFoundError) and error.name and error.name.split(".")[0] != "airflow":
        return "a missing library"
    subject = getattr(error, "obj", None)
    concerned = f"{message} {type(subject).__module__} {getattr(subject, '__module__', '')}"
    raised_in = traceback.extract_tb(error.__traceback__)[-1].filename
    ours = raised_in.startswith(OWN_CODE) or re.search(r"\btradewind\.|'airflow\b", concerned)
    ours = ours or (isinstance(error, TypeError) and re.search("argument|operand", message))
    return "Tradewind" if ours and not isinstance(error, SyntaxError) else "something else"


def load(job):
    """In a process of its own."""
    root, folder, path, dialect, lenient = job
    plugins = next((each for each in (folder.parent / "plugins", root / "plugins") if each.is_dir()), None)
    os.environ |= {"TRADEWIND__CORE__DAGS_FOLDER": str(folder), "TRADEWIND__CORE__AIRFLOW_DIALECT": dialect}
    os.environ |= {"TRADEWIND__CORE__PLUGINS_FOLDER": str(plugins or "")}
    settings.current.cache_clear()
    dagfile.prepare_path()
    # Deployments put some folder of the repository on the path, and which one is not recorded.
    sys.path += [str(each) for each in (*path.parents, root / "src") if each.is_relative_to(root.parent)]
    os.chdir(root)
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    site.connect(lambda request: None)
    if lenient:
        stand_ins.install(root.parent)
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("It took too long."))
    signal.alarm(TIME_LIMIT)
    try:
        for dag in dagfile.evaluate(str(path)).values():
            describe(dag)
    except BaseException as error:
        return path, cause_of(error), " ".join(f"{type(error).__name__}: {error}".split())
    return path, "nothing", ""


def jobs(checkouts, lenient):
    with Path(__file__).with_name("repositories.tsv").open(encoding="utf-8") as listing:
        for row in csv.DictReader(listing, delimiter="\t"):
            root = checkouts / row["repo"]
            if not root.is_dir():
                sys.exit(f"{root} is missing. Check out {row['repo']} there, at {row['commit']}.")
            folders = sorted(root / name for name in row["dags_folder"].split(","))
            os.environ["TRADEWIND__CORE__AIRFLOW_DIALECT"] = dialect = "3" if row["generation"] == "3.x" else "2"
            settings.current.cache_clear()
            innermost = {path: each for each in folders for path in dag_files(each)}
            for path, folder in innermost.items():
                if might_contain_dag(source := path.read_bytes()) and MAKES_A_DAG.search(source):
                    yield root, folder, path, dialect, lenient


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", type=lambda text: Path(text).resolve())
    parser.add_argument("--stand-ins", action="store_true", help="supply missing libraries, providers and values")
    options = parser.parse_args()
    compat.install()
    causes = Counter()
    with TemporaryDirectory() as home:
        os.environ["TRADEWIND_HOME"] = home
        every = list(jobs(options.checkouts, options.stand_ins))
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            for path, cause, message in pool.imap(load, every):
                causes[cause] += 1
                if message:
                    print(cause, path.relative_to(options.checkouts), message, sep="\t")
    for cause, count in causes.most_common():
        print(f"Stopped by {cause}: {count} of {len(every)} ({count / len(every):.1%})")


if __name__ == "__main__":
    main()
