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
  - Start here:
      - Getting started: index.md
      - Concepts: concepts.md
      - Tutorial: tutorial.md
  - Guides:
      - A whole study: study.md
      - Scoring any model: other-models.md
      - Running: running.md
      - Your own data: own-data.md
      - Pictures with labels: pictures.md
      - The library: library.md
      - Scaling: scaling.md
  - Methods:
      - "meta: the paper's method": meta.md
      - "meta: align and fit": learners.md
      - "meta: grammar": grammar.md
      - "meta: notations and tree views": notations.md
      - "meta: baselines": baselines.md
      - "meta: pretrained T5": pretrained.md
      - "transfer: the paper's method": transfer.md
      - "transfer: best and recombine": recombine.md
      - "transfer: ridge": ridge.md
  - Results:
      - The papers' results: results.md
      - Where we differ: differences.md
      - Our methods' results: our-results.md
      - Performance: performance.md
  - Reference:
      - File formats: formats.md
      - API: api.md
      - Architecture: architecture.md
      - Every seed: seeds.md
