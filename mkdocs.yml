# The documentation site, which Zensical builds. Its navigation is in .nav.yml.
site_name: agent-runtime-kit
site_description: Send one task to any vendor's coding agent and get one result.
strict: true
use_directory_urls: false

# The site is laid out like the repository, so one relative link works there and on a git host.
docs_dir: .
exclude_docs: |
  /*
  !/*.md
  !/LICENSE
  !/pyproject.toml
  !/.github/
  !/benchmarks/
  !/docs/
  !/examples/
  !/scripts/
  !/src/
  !/tests/
  /tests/**/*.md
  __pycache__/

theme:
  font: false # Readers' browsers would fetch it from Google.
  features: [content.code.copy, navigation.indexes, toc.follow]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # Headings get the anchors that they have on GitHub.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - awesome-nav
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_", "!^test_"]
            inherited_members: true
            line_length: 88
            members_order: [__all__, source]
            merge_init_into_class: true
            separate_signature: true
            show_labels: false
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
            summary: { classes: true, functions: true }
