site_name: episplines and flowmaps
site_description: Density estimation from few data and some knowledge
use_directory_urls: false
exclude_docs: hooks/
hooks:
  - docs/hooks/gallery.py
  - docs/hooks/support_table.py
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]
markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.details
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
            filters: ["!^_"]
            docstring_options: { warn_unknown_params: false }
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Home: index.md
  - tutorial.md
  - Gallery: gallery.md
  - Guide:
      - constraints.md
      - observations.md
      - without-data.md
      - conflicts.md
      - uncertainty.md
      - results.md
      - options.md
      - two-dimensions.md
      - flows.md
      - curves.md
      - modelling.md
      - solvers.md
  - Reference:
      - api.md
      - limits.md
      - benchmarks.md
      - mathematics.md
      - smoothing.md
      - architecture.md
      - changelog.md
