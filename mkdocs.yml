site_name: quincunx
site_description: Fast, trustworthy resampling and likelihood inference
strict: true
use_directory_urls: false
exclude_docs: site_hooks.py
extra_css: [site.css]
hooks: [docs/site_hooks.py]
watch: [README.md, CHANGELOG.md, src]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs

markdown_extensions:
  - toc: { toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/site_hooks.py]
            docstring_style: null
            filters:  # the second are for the library's own use
              - "!^_"
              - "!^(of|joined|from_tally|from_replicates|resting_on_one|not_comparable|refit_logliks|simulate_responses|columns|counts|discrete)$"
            heading_level: 3
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - gallery.md
  - choosing.md
  - data.md
  - Resampling:
      - bootstrap.md
      - permutation-tests.md
      - many-tests.md
      - groups.md
      - distances.md
      - power.md
      - simulation.md
      - statistics.md
      - own-statistics.md
  - Models:
      - Likelihood: likelihood.md
      - regression.md
      - censoring.md
      - Derived quantities: derived.md
      - checking.md
      - Comparing models: comparing-models.md
      - bayes.md
      - linear-models.md
      - distributions.md
  - Look-up:
      - reference.md
      - from-scipy.md
      - from-r.md
      - scaling.md
      - kernels.md
      - limits.md
      - benchmarks.md
      - architecture.md
      - changelog.md
