site_name: ns-envs
site_description: Gymnasium environments whose dynamics drift, exact dynamic regret, agents and a benchmark
use_directory_urls: false # so that the pages also open straight from the disk
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/site_hooks.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md]
extra_css: [site.css]

theme:
  name: material
  font: false # web fonts would come from another host
  palette: { primary: blue grey, accent: deep orange }
  features: [content.code.copy, navigation.footer, navigation.tabs, navigation.top, search.highlight, toc.follow]

markdown_extensions:
  - pymdownx.arithmatex: { generic: true } # finds the formulas, which site_hooks.py typesets
  - pymdownx.betterem: { smart_enable: all } # the stars in S*A and J*_t are no emphasis
  - pymdownx.escapeall
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search:
      separator: '[\s\-_.,:=()\[\]"/]+'
  - mkdocstrings:
      handlers:
        python:
          paths: [., benchmarks]
          options:
            # `Args:` must match the signature, one name to a line. Options taken by `**` go under `Keyword Args:`.
            docstring_style: google
            docstring_options: { warn_missing_types: false, returns_multiple_items: false, returns_named_value: false }
            docstring_section_style: list
            filters: ["!^_", "!^(block_around|costs_around|compiles_on)$"]
            heading_level: 3
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/new-algorithm.md
      - tutorials/deep-rl.md
      - tutorials/real-demand.md
  - Tasks:
      - environments.md
      - Families:
          - families/queue.md
          - families/inventory.md
          - families/routing.md
          - families/gridworld.md
          - families/riverswim.md
          - families/randommdp.md
          - families/twostate.md
          - families/combinationlock.md
          - families/bridge.md
          - families/crossing.md
      - oracles.md
      - wrappers.md
      - rich-observations.md
      - Your own task:
          - your-own-problem.md
          - schedules.md
          - traces.md
          - your-own-family.md
          - drift.md
      - Other settings:
          - control.md
          - constraints.md
          - performative.md
          - games.md
  - Agents:
      - agents.md
      - tracker.md
      - agents/model-free.md
      - agents/optimistic.md
      - agents/planners.md
      - agents/tree-search.md
      - agents/deep.md
      - agents/jax.md
      - agents/streaming.md
      - compiled-agents.md
  - Benchmark:
      - benchmark.md
      - experiments.md
      - statistics.md
      - scoring.md
      - clusters.md
  - Results:
      - leaderboard.md
      - reproductions.md
      - performance.md
  - API:
      - Environments and models: api/envs.md
      - Families: api/families.md
      - Schedules: api/schedules.md
      - Wrappers: api/wrappers.md
      - Other settings: api/settings.md
      - Agents: api/agents.md
      - Benchmark: api/bench.md
  - Project:
      - architecture.md
      - contributing.md
      - changelog.md
