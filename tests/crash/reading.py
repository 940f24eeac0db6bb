import base64


def snapshots(client, store):
    """The files of each snapshot by its id, newest first, as `log`, `diff` and `cat` give them."""
    found, files, previous = {}, {}, None
    for id in reversed([each.id for each in client.log(store).snapshots]):
        for each in client.diff(store, previous, id).changes:
            if each.change == "removed":
                del files[each.path]
            else:
                content = client.cat(store, id, each.path).base64
                files[each.path] = base64.b64decode(content).decode()
        found[id], previous = dict(files), id
    return dict(reversed(found.items()))
