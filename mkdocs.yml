site_name: deteval
site_dir: build/site
strict: true
use_directory_urls: false # so that the pages open from the disk
exclude_docs: "*.py\n__pycache__"
theme:
  name: material
  font: false # so that the site makes no request to another host
  features: [content.code.copy, navigation.sections]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false} # keywords that are passed on
            docstring_section_style: list
            extensions: [docs/true_defaults.py]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - Contents: index.md
  - Tutorial: tutorial.md
  - Guides: [models.md, yolo.md, lightning.md, ci.md, published-scores.md]
  - Getting a score:
      - formats.md
      - language-models.md
      - converting.md
      - frameworks.md
      - training.md
      - compat.md
      - scale.md
      - segmentation.md
      - video.md
      - classification.md
  - Using the score:
      - results.md
      - diagnose.md
      - report.md
      - plots.md
      - compare.md
      - diff.md
      - thresholds.md
      - tune.md
      - audit.md
      - cost.md
  - Reference:
      - commands.md
      - api.md
      - reference.md
      - metrics.md
      - protocols.md
      - benchmarks.md
      - warnings.md
      - limits.md
      - performance.md
      - platforms.md
  - Development: [architecture.md, contributing.md]
