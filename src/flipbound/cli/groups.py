"""Groups of options that several commands take. Each group reaches its command as one dataclass."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any


def with_groups(**groups: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Put each group's parameters in the place of the command's parameter of that name, which gets its result."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        members = {name: inspect.signature(group).parameters for name, group in groups.items()}

        @wraps(command)
        def gathered(**given: Any) -> Any:
            built = {name: groups[name](**{key: given.pop(key) for key in keys}) for name, keys in members.items()}
            return command(**given, **built)

        parameters = [
            member.replace(kind=member.KEYWORD_ONLY)
            for name, parameter in inspect.signature(command).parameters.items()
            for member in members.get(name, {name: parameter}).values()
        ]
        gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return gathered

    return decorate
