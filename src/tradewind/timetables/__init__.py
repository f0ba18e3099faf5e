"""When runs happen. Nothing here reads a clock, and every time that comes out is a plain `datetime` in UTC."""

from tradewind.timetables.slots import manual_interval, next_slot, slots_between, summary

__all__ = ["manual_interval", "next_slot", "slots_between", "summary"]
