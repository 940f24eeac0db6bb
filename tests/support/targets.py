"""The daemon's functions that probes pause, skip or fail, by the names that tests use."""

import pkgutil

TARGETS = {
    "count a request": "memoryd.daemon.metrics:Meter.observe",
    "answer a request": "memoryd.daemon.rpc.dispatch:Dispatcher._once",
    "bind a task's socket": "memoryd.daemon.rpc.task_sockets:TaskSockets._bind",
    "store a file": "memoryd.store.blobs:add",
    "write a file": "memoryd.fs.folder:Folder.write",
    "sync a filesystem": "memoryd.fs.linux:syncfs",
    "remove a tree": "memoryd.fs:remove_tree",
    "erase on this host": "memoryd.host.admin.erase:Eraser._apply",
    "carry out a prune": "memoryd.host.admin.prune:Pruner._execute",
    "describe a store": "memoryd.host.admin.status:Inventory._fresh",
    "empty one from the trash": "memoryd.host.admin.trash:Trash._destroy_one",
    "answer a mount": "memoryd.host.mounts.begin:Mounter._reply",
    "remove merged files": "memoryd.host.mounts.modes.by_copy:remove_files_at_rest",
    "move a tree": "memoryd.fs.tree:move_tree",
    "notice writes": "memoryd.host.mounts.watched:Writes.refresh",
    "write a prompt": "memoryd.host.mounts.task_files:TaskFiles.write",
    "link a home": "memoryd.host.mounts.homes:link",
    "swap a folder for its link": "memoryd.host.mounts.migration:Migrator._swap",
    "run the model": "memoryd.host.records.onnx:Embedder.embed",
    "split a file for search": "memoryd.model.search.files:read",
    "find a record's words": "memoryd.store.records.word_index:_words_of",
    "read records": "memoryd.host.records.read:Recall._read",
    "write records": "memoryd.host.records.write:RecordKeeper._write",
    "add a lease": "memoryd.host.state.leases:Leases.add",
    "forget a pending request": "memoryd.host.state.pending:PendingRequests._forget",
    "mark a store unsent": "memoryd.host.stores.index:Index.mark_unsent",
    "adopt a store": "memoryd.host.stores.locked:LockedStore.adopt",
    "create a store": "memoryd.host.stores.locked:LockedStore.create",
    "destroy a store": "memoryd.host.stores.locked:LockedStore.destroy",
    "merge an import": "memoryd.host.transfer.imports:Imports._merge",
    "commit": "memoryd.store.database:Database._commit",
    "put a file in place": "memoryd.store.files.edit:move_into_place",
    "trust a file's stamp": "memoryd.store.files.read:has_reliable_stamp",
    "copy files in use": "memoryd.store.files.read:transfer",
    "record a snapshot": "memoryd.store.history.snapshot:take",
    "look for losing sides": "memoryd.store.merge.losing_sides:drop_expired",
    "join two sides": "memoryd.store.merge.sides:Sides.joined",
    "apply pending writes": "memoryd.store.merge.pending:Writer.apply_pending_writes",
    "swap a file in": "memoryd.fs.in_use:try_exchange",
    "ask who has a file open": "memoryd.fs.linux:has_writer",
    "search by digest": "memoryd.model.erasing.digest:Erasure.texts",
    "take in a pull": "memoryd.sync.exchange:Exchange._merge",
    "push": "memoryd.sync.exchange:Exchange._push",
    "write at the hub": "memoryd.sync.remote:Remote._put",
    "credit pulled lines": "memoryd.sync.authorship:Senders.credit_lines",
    "close a push": "memoryd.sync.replica:Replica.close_push",
    "tend the hub": "memoryd.sync.service:Hub._tick",
    "rebuild the index": "memoryd.host.stores.registry:Stores.rebuild",
    "sync a file": "os:fsync",
    "send a reply": "memoryd.daemon.rpc.connection:Connection._send",
    "rename": "memoryd.fs.linux:renameat2",
    "start a thread": "threading:Thread.start",
}


def resolve(name):
    """The function's owner, and its name there."""
    owner, _, function = TARGETS[name].replace(":", ".").rpartition(".")
    return pkgutil.resolve_name(owner), function
