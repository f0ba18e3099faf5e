"""Tradewind's stand-in for Airflow. Importing it switches on the hook that serves `airflow.*`, itself included."""

import importlib

import tradewind.compat

tradewind.compat.install()
# `install` dropped this module from `sys.modules`. The importer gets whatever stands there when this file ends.
importlib.import_module("airflow")
