"""Rules that are hard to index: most narrow the requested host, and nearly match the request."""

import json
from typing import Any

HOST = "api.bench.test"
URL = f"https://{HOST}/v1/repos/acme/app/issues/latest"


def on_host(path: str) -> dict[str, Any]:
    return {"host": HOST, "paths": [path]}


def near_miss(number: int) -> tuple[str, Any]:
    """A rule that does not cover URL, and the list that it belongs in."""
    kinds = [
        ("allow", f"host{number}.bench.test"),
        ("allow", f"*.zone{number}.bench.test"),
        ("allow", on_host(f"/v1/repos/org{number}/**")),
        ("allow", on_host(f"/v1/*/acme/app{number}/issues/*") | {"methods": ["GET"]}),
        ("allow", on_host(f"/v1/repos/acme/app/issues/l{number}-*")),
        ("deny", on_host(f"/v1/repos/**/secret{number}")),
    ]
    return kinds[number % len(kinds)]


def mix(count: int) -> dict[str, list[Any]]:
    """A task's `allow` and `deny`, with `count` rules in all. Only the last covers URL."""
    lists: dict[str, list[Any]] = {"allow": [], "deny": []}
    for name, rule in map(near_miss, range(count - 1)):
        lists[name].append(rule)
    lists["allow"].append(on_host("/v1/repos/acme/*/issues/**"))
    return lists


def as_yaml(lists: dict[str, list[Any]]) -> str:
    """A policy with these lists, laid out as the manual does. That is slower to read than JSON."""
    lines = ["version: 1", "tasks:", "  default:"]
    for name, listed in lists.items():
        lines.append(f"    {name}:")
        for rule in listed:
            if isinstance(rule, str):
                lines.append(f'      - "{rule}"' if "*" in rule else f"      - {rule}")
                continue
            lines.append(f"      - host: {rule['host']}")
            lines += [f"        {key}: {json.dumps(rule[key])}" for key in rule if key != "host"]
    return "\n".join(lines) + "\n"
