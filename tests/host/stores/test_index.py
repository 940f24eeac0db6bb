from contextlib import closing
from types import SimpleNamespace

from memoryd.host.state.catalog import Catalog
from memoryd.host.stores.index import Index


def test_every_name_is_given_once_across_pages(tmp_path):
    names = sorted(f"agent-{n}/default" for n in range(2001))
    with closing(Catalog(str(tmp_path), 0)) as catalog:
        with catalog.write() as db:
            sql = "INSERT INTO stores (name, folded, kind, used) VALUES (?1, ?1, 'agent', 0)"
            db.executemany(sql, zip(names))
        index = Index(SimpleNamespace(catalog=catalog, clock=None))
        assert list(map(str, index.names())) == names
