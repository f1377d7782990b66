site_name: memhtml for Python
docs_dir: ..
site_dir: ../../build/manual
strict: true
use_directory_urls: false
hooks: [hooks.py]
exclude_docs: |
  /site/*
  !/site/style.css
  /generate.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: material
  font: false # so that a page loads nothing from another host
  features: [navigation.tabs, navigation.indexes, content.code.copy, search.highlight]
plugins:
  - search:
      separator: '[\s\-,:;()\[\]=/"`]+' # so that `confirm` finds `confirm(path)`
extra_css: [site/style.css]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
nav:
  - index.md
  - Give agents a memory:
      - agents/index.md
      - agents/setup.md
      - agents/import.md
      - agents/workspaces.md
      - agents/sync.md
      - agents/team.md
      - agents/review.md
      - agents/web.md
      - agents/tidy.md
      - agents/citations.md
      - agents/purge.md
      - agents/journal.md
  - Build a product:
      - products/index.md
      - products/tutorial.md
      - products/store.md
      - products/users.md
      - products/frameworks.md
      - products/values.md
      - products/changes.md
      - products/groups.md
      - products/failures.md
      - products/fault-injection.md
      - products/durable-state.md
      - products/postgres.md
      - products/sessions.md
      - products/counters.md
  - Run a server:
      - server/index.md
      - server/clients.md
      - server/deploy.md
      - server/backups.md
      - server/scale.md
      - server/bare.md
      - server/observability.md
      - server/git-setups.md
  - Change the code:
      - contributing/index.md
      - contributing/architecture.md
  - Reference:
      - reference/guarantees.md
      - reference/command-line.md
      - reference/commands.md
      - reference/mcp.md
      - reference/clients.md
      - reference/search.md
      - reference/filters.md
      - reference/fields.md
      - reference/store-format.md
      - reference/merging.md
      - reference/importing.md
      - reference/journal.md
      - reference/durable-state.md
      - reference/sessions.md
      - reference/failures.md
      - reference/names.md
      - reference/typescript.md
      - performance.md
      - changelog.md
      - The library:
          - reference/api/index.md
          - reference/api/store.md
          - reference/api/record.md
          - reference/api/search.md
          - reference/api/access.md
          - reference/api/sync.md
          - reference/api/session.md
          - reference/api/head.md
          - reference/api/git.md
          - reference/api/effect.md
          - reference/api/failures.md
          - reference/api/durable.md
          - reference/api/journal.md
          - reference/api/testing.md
          - reference/api/integrations.anthropic.md
          - reference/api/integrations.langgraph.md
          - reference/api/integrations.openai_agents.md
