"""Short histories, in which each word stands for a line."""


def text(words):
    return None if words is None else "".join(f"- {each}\n" for each in words.split())


def play(tasks, *steps):
    for task, files in steps:
        files = files if isinstance(files, dict) else {"MEMORY.md": files}
        tasks.writes(task, {path: text(each) for path, each in files.items()})
