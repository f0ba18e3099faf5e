"""The orchestrators that can be measured. To add one, subclass `System` and list it here."""

from benchmarks.systems.airflow import Airflow, CeleryAirflow, TunedAirflow
from benchmarks.systems.base import System
from benchmarks.systems.tradewind import Tradewind, TradewindOnCelery, TradewindOnPostgres

SYSTEMS: dict[str, type[System]] = {
    system.name: system
    for system in (Tradewind, TradewindOnPostgres, TradewindOnCelery, Airflow, TunedAirflow, CeleryAirflow)
}
