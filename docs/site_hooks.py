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


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Replace each line such as `<!-- agents: tabular -->` with the entries that it stands for."""
    if page.is_homepage:
        page.meta["hide"] = ["navigation"]
    if page.url.startswith("api/"):
        page.meta["search"] = {"boost": 0.3}  # the pages that explain come first
    lists = {"agents": _agents, "bases": _bases, "tasks": _tasks, "exports": _exports}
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
        # Left alone, a norm's opening bar grows to the height of the line, and "ln N" reads "lnN".
        mathml = re.sub("<mo>(?=&#x0(007C|2016);)", '<mo stretchy="false" lspace="0" rspace="0">', mathml)
        mathml = re.sub(
            "<mi>(exp|ln|log|sin|cos)</mi>", r'<mo lspace="0.15em" rspace="0.1em">\1</mo>', mathml
        )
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
        yield f"### {name}"
        yield _entry(agent, f"ns_agents.{agent.__name__}")
        if constants := list(_constants(agent)):
            yield from ["#### Constants", *constants]
        notes = html.escape(inspect.getdoc(inspect.getmodule(agent)) or "")
        yield f"<details><summary>Notes on the method</summary><pre><code>{notes}</code></pre></details>"


def _bases(collection: str) -> Iterator[str]:
    """The classes behind the agents, where the options that several share are described."""
    agents = [ns_agents.agent_class(name) for name in ns_agents.names(collection)]
    for base in dict.fromkeys(base for agent in agents for base in agent.__mro__):
        shown = base in agents or base.__name__ in ns_agents.__all__
        if base.__module__.startswith("ns_agents.") and not shown:
            yield f"::: {base.__module__}.{base.__name__}"


def _constants(agent: Any) -> Iterator[str]:
    """Read from the class, since many are computed from tables that several agents share."""
    if tunable := getattr(agent, "tunable", None):
        rows = [f"| `{name}` | {c.default:g} | {c.low:g} | {c.high:g} |" for name, c in tunable.items()]
        yield "\n".join(
            ["| Tuned constant | Default | Search from | Search to |", "|---|--:|--:|--:|", *rows]
        )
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
        yield f"### {family}"
        yield ", ".join(f"`{spec.id}`" for spec in own)
        yield _entry(_describer(collection, own[0].kwargs), "Options")


def _describer(collection: str, registered: dict[str, Any]) -> Any:
    family = registered.get("family", registered["builder"])
    if collection == "control":
        return getattr(plants, family)
    if collection == "performative":
        return PERFORMATIVE[family].describe
    return GAMES[family][0] if collection == "games" else pkgutil.resolve_name(family)


def _entry(item: Any, heading: str) -> str:
    return f"::: {item.__module__}.{item.__name__}\n    options: {{heading: {heading}, heading_level: 4}}"
