"""Finds a fragment's call where its index alone does not tell.

Servers disagree on what tells calls apart. Some give every call one index, or none. Some repeat
the id and name in each fragment, give each fragment a new id, or give no id at all.

Each quirk is asked of a fragment and of `current`, the call that its index points at.
"""

from .._output._arguments import is_placeholder
from ._call_state import CallState, Fragment


def find_call(
    fragment: Fragment,
    current: CallState | None,
    with_its_id: CallState | None,
    latest: CallState | None,
) -> CallState | None:
    """The call that a fragment's index, id and name point at, or None if they start one."""
    if _has_another_id(fragment, current):
        if with_its_id and not _repeats_an_id_for_a_new_call(fragment, current):
            return with_its_id
        return None if current and _reuses_the_index(fragment, current) else current
    if current is None:
        return latest if latest and _has_the_arguments_of(fragment, latest) else None
    return None if _names_another_tool(fragment, current) else current


def _has_another_id(fragment: Fragment, current: CallState | None) -> bool:
    return bool(fragment.id) and not (current and current.id == fragment.id)


def _repeats_an_id_for_a_new_call(fragment: Fragment, current: CallState | None) -> bool:
    """Some give all calls one id. A name under a new index is then another call."""
    return current is None and bool(fragment.name)


def _reuses_the_index(fragment: Fragment, current: CallState) -> bool:
    """Some give all calls one index. Arguments alone, under a new id, still continue a call."""
    return bool(current.id or current.last) and bool(fragment.name or not fragment.arguments)


def _has_the_arguments_of(fragment: Fragment, latest: CallState) -> bool:
    """Some give a call's name one index, and its arguments another."""
    return bool(fragment.arguments) and not (fragment.name or latest.last)


def _names_another_tool(fragment: Fragment, current: CallState) -> bool:
    """Before any arguments, another name is the next piece of the name."""
    return bool(current.last and current.name and fragment.name) and fragment.name != current.name


def starts_over(fragment: Fragment, current: CallState) -> bool:
    """Some reuse id and index. The name again, and an object after a whole one, is a new call."""
    arguments = fragment.arguments
    is_named = current.name and (fragment.name == current.name or current.named_again)
    if not (is_named and arguments.lstrip().startswith("{") and current.is_whole()):
        return False
    if fragment.name and not fragment.id:
        return True
    sent = current.value()
    return not (sent == arguments or is_placeholder(sent) or is_placeholder(arguments))
