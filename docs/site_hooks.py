"""MkDocs hooks that give the site the repository's layout, so that the same links work in both."""

import re
from pathlib import Path

from mkdocs.structure.files import File, Files
from nbconvert import MarkdownExporter

ROOT = Path(__file__).parent.parent
PUBLISHED = ("*.md", "LICENSE", "docs/*.md", "docs/*.svg", "docs/*.css", "translators/*.*", "benchmarks/*.py")


def on_files(files, config):
    from_theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = [path.relative_to(ROOT).as_posix() for pattern in PUBLISHED for path in ROOT.glob(pattern)]
    published = [File(path, str(ROOT), config.site_dir, config.use_directory_urls) for path in paths]
    notebooks = [file for path in ROOT.glob("notebooks/*.ipynb") for file in _notebook_files(path, config)]
    return Files([*from_theme, *published, *notebooks])


def on_page_markdown(markdown, **_):
    return re.sub(r"(\]\([\w./]+)\.ipynb\)", r"\1.md)", markdown)


def _notebook_files(path, config):
    """The notebook as a page, and its plots."""
    page, resources = MarkdownExporter().from_filename(str(path), {"unique_key": path.stem})
    contents = {f"{path.stem}.md": page, **resources["outputs"]}
    return [File.generated(config, f"notebooks/{name}", content=content) for name, content in contents.items()]
