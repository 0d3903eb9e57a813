"""The flag for each parameter that an error or a report may name."""

import shlex

from privsub._system.errors import Setting

_FOR_A_VALUE = {
    ("day_first", True): "--day-first",
    ("day_first", False): "--month-first",
    ("UtilityDesensitizer", ...): "'privsub fit --method utility'",
    ("GeneralDesensitizer", ...): "'privsub fit --method general'",
    ("TableDesensitizer", ...): "'privsub fit --method table'",
    ("CertifiedDesensitizer", ...): "'privsub fit --max-leakage SHARE'",
}
_FOR_A_KIND = {"continuous": "--continuous", "categorical": "--classes"}
_RENAMED = {"text": "classes", "sample_weight": "weights"}
_FLAGS = (
    *("classes", "decimal", "drop", "encoding", "groups", "keep", "max_leakage", "missing"),
    *("separator", "sheet", "strength", "use", "weights"),
)


def flag_for(setting: Setting) -> str | None:
    """As it would be typed; None if the command has no such flag."""
    name, value = _RENAMED.get(setting.parameter, setting.parameter), setting.value
    for (parameter, meant), flag in _FOR_A_VALUE.items():
        if name == parameter and value is meant:
            return flag
    if name in ("sensitive_type", "utility_type") and str(value) in _FOR_A_KIND:
        return f"{_FOR_A_KIND[str(value)]} {shlex.quote(setting.column or 'COLUMN')}"
    if name not in _FLAGS:
        return None
    values = [] if value is ... else value if isinstance(value, list | tuple) else [value]
    return shlex.join([f"--{name.replace('_', '-')}", *map(str, values)])
