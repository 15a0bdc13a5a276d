"""The built-in tools: plain functions that a team file names. Each loads its heavy libraries when it is called."""

from collections.abc import Callable
from typing import Any

from swarm.tools.builtin.calculator import calculate
from swarm.tools.builtin.clock import convert_time, get_time
from swarm.tools.builtin.dates import days_between, get_date
from swarm.tools.builtin.files import search_files
from swarm.tools.builtin.linter import check_code
from swarm.tools.builtin.units import convert_units
from swarm.tools.builtin.weather import get_weather
from swarm.tools.builtin.web_search import search

BUILT_IN: dict[str, Callable[..., Any]] = {
    tool.__name__: tool
    for tool in (
        get_time,
        get_weather,
        search,
        check_code,
        calculate,
        search_files,
        convert_time,
        days_between,
        get_date,
        convert_units,
    )
}
