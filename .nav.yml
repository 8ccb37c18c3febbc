# The site's navigation. A new page needs no entry: it joins its folder's pattern.
nav:
  - Home: README.md
  - Manual: [docs/quickstart.md, docs/providers.md, docs/permissions.md, docs/*.md]
  - API reference: [docs/reference/index.md, docs/reference/core.md, docs/reference/*.md]
  - docs/*/
  - CHANGELOG.md
  - CONTRIBUTING.md
