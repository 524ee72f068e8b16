site_name: dclk
strict: true
use_directory_urls: false  # so that site/index.html opens without a server

nav:
  - Home: index.md
  - tutorial.md
  - column-rules.md
  - glossary.md
  - The input:
      - data.md
      - workbooks.md
      - language.md
      - importing.md
  - Clustering:
      - cli.md
      - estimators.md
      - default-estimator.md
      - k-means.md
      - checkpoints.md
      - scale.md
  - Using a result:
      - describing.md
      - report.md
      - edits.md
      - conflicts.md
      - rounds.md
      - models.md
  - Your own network:
      - api.md
      - own-loop.md
  - Python reference:
      - reference/estimators.md
      - reference/circuits.md
      - reference/losses.md
      - reference/data.md
      - reference/evaluation.md
  - Figures:
      - benchmarks.md
      - quality.md
  - Working on dclk:
      - architecture.md
      - file-format.md

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from a CDN
  navigation_depth: 3

validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # as on GitHub

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., compiler, grammar, runtime]
          options:
            docstring_style: numpy
            docstring_section_style: list
            members: false  # a page names the methods that are public
            preload_modules: [dclk_compiler, dclk_runtime]
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
