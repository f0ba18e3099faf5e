"""Count how many operator, hook, sensor and transfer modules of the installed provider packages import.

    unshare -n python compatibility/provider_imports.py

Run it in an environment where `tradewind providers install` has put the providers to measure.
"""

import os
import sys
import warnings
from importlib import import_module, metadata
from tempfile import TemporaryDirectory

from tradewind import compat
from tradewind.sdk import providers

KINDS = {"operators", "hooks", "sensors", "transfers"}


def modules(package):
    files = (file for file in metadata.files(package) if file.suffix == ".py" and file.stem != "__init__")
    return sorted(".".join(file.with_suffix("").parts) for file in files if KINDS & set(file.parent.parts))


def imports(module):
    try:
        # A built-in that answers to the same name would prove nothing.
        return bool(import_module(module).__file__)
    except Exception as error:
        print(module, " ".join(f"{type(error).__name__}: {error}".split()), sep="\t", file=sys.stderr)
        return False


def main():
    warnings.simplefilter("ignore")
    compat.install()
    every = []
    for package, provider in sorted(providers.installed().items()):
        if results := [imports(module) for module in modules(package)]:
            print(package.removeprefix(providers.PREFIX), provider.version, f"{sum(results)} of {len(results)}")
            every += results
    if not every:
        sys.exit("No provider is installed here. Run: tradewind providers install NAME")
    print(f"In all: {sum(every)} of {len(every)} ({sum(every) / len(every):.1%})")


if __name__ == "__main__":
    with TemporaryDirectory() as home:
        os.environ |= {"TRADEWIND_HOME": home, "AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
        main()
