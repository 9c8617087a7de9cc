site_name: compjax
site_description: Compositional generalization in JAX
theme:
  name: readthedocs
  highlightjs: false
strict: true
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_section_style: list
            heading_level: 3
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - Getting started: index.md
  - Tutorial: tutorial.md
  - A whole study: study.md
  - Running: running.md
  - meta: meta.md
  - align and fit: learners.md
  - grammar: grammar.md
  - Baselines: baselines.md
  - transfer: transfer.md
  - best and recombine: recombine.md
  - Your own data: own-data.md
  - The library: library.md
  - The papers' results: results.md
  - Where we differ: differences.md
  - Our methods' results: our-results.md
  - Performance: performance.md
  - Scaling: scaling.md
  - File formats: formats.md
  - API: api.md
  - Architecture: architecture.md
