"""MkDocs hooks: the pages kept at the top of the repository, the API's lists, and mathematics."""

import html
import importlib
import inspect
import logging
import pkgutil
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
from latex2mathml.converter import convert
from mkdocs.structure.files import File, Files

import ns_agents
import ns_envs
from ns_agents.registry import AGENTS
from ns_envs.control import plants
from ns_envs.games.families import GAMES
from ns_envs.performative.families import FAMILIES as PERFORMATIVE

ROOT = Path(__file__).parents[1]
TOP_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "CONTRIBUTING.md": "contributing.md"}
log = logging.getLogger("mkdocs.hooks")  # a warning here fails the strict build


def on_files(files: Files, config: Any) -> Files:
    for source, page in TOP_PAGES.items():
        text = re.sub(r"(?<=\]\()[\w./-]+", _link_on_site, (ROOT / source).read_text(encoding="utf-8"))
        files.append(File.generated(config, page, content=text))
    return files


def _link_on_site(link: re.Match[str]) -> str:
    return TOP_PAGES.get(link[0], link[0].removeprefix("docs/"))


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Replace each line such as `<!-- agents: tabular -->` with the entries that it stands for."""
    lists = {"agents": _agents, "tasks": _tasks, "exports": _exports}
    return re.sub(
        rf"^<!-- ({'|'.join(lists)}): (.+) -->$",
        lambda line: "\n\n".join(lists[line[1]](line[2])),
        markdown,
        flags=re.MULTILINE,
    )


def on_page_content(content: str, page: Any, **_: Any) -> str:
    """Turn LaTeX into MathML, which browsers typeset with no script."""

    def typeset(formula: re.Match[str]) -> str:
        tag, latex = formula[1], html.unescape(formula[2])
        mathml = convert(latex, display="block" if tag == "div" else "inline")
        for command in re.findall(r">(\\[A-Za-z]+)<", mathml):
            log.warning("%s: the LaTeX command %s is unknown, in %s", page.file.src_uri, command, latex)
        return f'<{tag} class="arithmatex">{mathml}</{tag}>'

    return re.sub(
        r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', typeset, content, flags=re.DOTALL
    )


def _exports(package: str) -> Iterator[str]:
    for name in importlib.import_module(package).__all__:
        yield f"::: {package}.{name}"


def _agents(collection: str) -> Iterator[str]:
    for name in ns_agents.names(collection):
        agent = ns_agents.agent_class(name)
        yield _entry(name, AGENTS[name].replace(":", "."), f"`ns_agents.{agent.__name__}`")
        yield from _constants(agent)
        notes = html.escape(inspect.getdoc(inspect.getmodule(agent)) or "")
        yield f"<details><summary>Notes on the method</summary><pre><code>{notes}</code></pre></details>"


def _constants(agent: Any) -> Iterator[str]:
    """Read from the class, since many are computed from tables that several agents share."""
    if tunable := getattr(agent, "tunable", None):
        rows = [f"| `{name}` | {c.default:g} | {c.low:g} | {c.high:g} |" for name, c in tunable.items()]
        yield "\n".join(["| Tuned constant | Default | Searched from | To |", "|---|--:|--:|--:|", *rows])
    tables = {"Other defaults": getattr(agent, "defaults", None)}
    tables |= {f'In the setting "{name}"': table for name, table in getattr(agent, "by_setting", {}).items()}
    tables |= {f'With `preset="{name}"`': table for name, table in getattr(agent, "presets", {}).items()}
    for title, table in tables.items():
        if table:
            yield f"{title}: {', '.join(f'`{name}={value!r}`' for name, value in table.items())}."


def _tasks(collection: str) -> Iterator[str]:
    specs = defaultdict(list)
    for env_id in ns_envs.env_ids(collection):
        spec = gym.spec(env_id)
        if "mdp" not in spec.kwargs:  # such an ID plays a model of the user's
            specs[spec.name.partition("-")[0]].append(spec)
    for family, own in specs.items():
        function = _describer(collection, own[0].kwargs)
        ids = ", ".join(f"`{spec.id}`" for spec in own)
        yield _entry(family, f"{function.__module__}.{function.__name__}", ids)


def _describer(collection: str, registered: dict[str, Any]) -> Any:
    family = registered.get("family", registered["builder"])
    if collection == "control":
        return getattr(plants, family)
    if collection == "performative":
        return PERFORMATIVE[family].describe
    return GAMES[family][0] if collection == "games" else pkgutil.resolve_name(family)


def _entry(title: str, path: str, opening: str) -> str:
    options = "{show_root_heading: false, show_root_toc_entry: false, heading_level: 4}"
    return f"### {title}\n\n{opening}\n\n::: {path}\n    options: {options}"
