-- Times are microseconds since 1970. Metadata and documents are JSON text.
-- $$ordered is text that sorts by its bytes, which cursors and path ranges depend on.

CREATE TABLE tokens (
    hash        $ordered PRIMARY KEY,
    id          $ordered NOT NULL UNIQUE,
    account     TEXT NOT NULL,
    kind        TEXT NOT NULL,
    name        TEXT NOT NULL,
    created_by  $ordered,
    identity_id $ordered,
    template_id $ordered,
    created_at  BIGINT NOT NULL,
    expires_at  BIGINT,
    revoked_at  BIGINT
) $clustered;
CREATE INDEX tokens_by_account ON tokens (account, id);
CREATE INDEX tokens_by_expiry ON tokens (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX tokens_by_issuer ON tokens (created_by) WHERE created_by IS NOT NULL;
CREATE INDEX tokens_by_identity ON tokens (identity_id, template_id, id) WHERE identity_id IS NOT NULL;

-- Browsers that are signed in to the console, and the links that sign one in.
CREATE TABLE sessions (
    hash       $ordered PRIMARY KEY,
    token_id   $ordered NOT NULL,
    purpose    TEXT NOT NULL,
    expires_at BIGINT NOT NULL
) $clustered;
CREATE INDEX sessions_by_expiry ON sessions (expires_at);

CREATE TABLE identities (
    id          $ordered PRIMARY KEY,
    account     TEXT NOT NULL,
    external_id TEXT NOT NULL,
    name        TEXT NOT NULL,
    searchable  TEXT NOT NULL,  -- ID, external ID and name, case-folded by Python so that both databases agree
    created_at  BIGINT NOT NULL,
    updated_at  BIGINT NOT NULL,
    disabled_at BIGINT,
    deleted_at  BIGINT,
    metadata    TEXT NOT NULL
);
CREATE INDEX identities_by_account ON identities (account, id) WHERE deleted_at IS NULL;
CREATE INDEX identities_by_external_id ON identities (account, external_id, id);

CREATE TABLE templates (
    id          $ordered PRIMARY KEY,
    account     TEXT NOT NULL,
    name        TEXT NOT NULL,
    description TEXT NOT NULL,
    created_at  BIGINT NOT NULL,
    updated_at  BIGINT NOT NULL,
    archived_at BIGINT,
    metadata    TEXT NOT NULL,
    document    TEXT NOT NULL
);
CREATE INDEX templates_by_account ON templates (account, id);
CREATE UNIQUE INDEX templates_by_name ON templates (account, name) WHERE archived_at IS NULL;

CREATE TABLE stores (
    id          $ordered PRIMARY KEY,
    key         BIGINT NOT NULL UNIQUE,  -- what the large tables hold in place of the long ID
    account     TEXT NOT NULL,
    identity_id $ordered,                -- the owner of a default store
    seq         BIGINT NOT NULL,
    entry_count BIGINT NOT NULL,
    total_size  BIGINT NOT NULL,
    mount_count BIGINT NOT NULL,
    erasures    BIGINT NOT NULL,         -- moves when history is rewritten, so that derived copies are dropped
    created_at  BIGINT NOT NULL,
    edited_at   BIGINT NOT NULL,
    named_at    BIGINT NOT NULL,         -- since when its mounts have had their folder's name
    written_at  BIGINT NOT NULL,         -- the store's clock: the last microsecond that a version took
    archived_at BIGINT,
    deleted_at  BIGINT,                  -- gone for callers, and waiting to be purged
    name        TEXT NOT NULL,
    description TEXT NOT NULL,
    metadata    TEXT NOT NULL
);
CREATE INDEX stores_by_account ON stores (account, id);
CREATE INDEX stores_made_by_users ON stores (account, id) WHERE identity_id IS NULL;
-- A whole name may be too long for an index.
CREATE INDEX stores_by_name ON stores (account, substr(name, 1, 64), id);
CREATE INDEX stores_by_owner ON stores (identity_id) WHERE identity_id IS NOT NULL;
CREATE INDEX stores_to_purge ON stores (deleted_at) WHERE deleted_at IS NOT NULL;

CREATE TABLE mounts (
    identity_id $ordered NOT NULL,
    template_id $ordered NOT NULL,
    store_id    $ordered NOT NULL,
    access      TEXT NOT NULL,  -- read_write marks the pair's default store
    suffix      TEXT NOT NULL,  -- added to its folder if the name was taken, and kept so that the folder never moves
    created_at  BIGINT NOT NULL,
    PRIMARY KEY (identity_id, template_id, store_id)
) $clustered;
CREATE INDEX mounts_by_store ON mounts (store_id, identity_id, template_id);

CREATE TABLE commits (
    store         BIGINT NOT NULL,
    seq           BIGINT NOT NULL,
    created_at    BIGINT NOT NULL,
    changes       BIGINT NOT NULL,
    first_version $ordered NOT NULL,  -- version IDs sort in commit order, so a commit's are one range
    last_version  $ordered NOT NULL,
    actor_id      $ordered NOT NULL,
    actor_name    TEXT NOT NULL,
    run           TEXT,
    message       TEXT,
    PRIMARY KEY (store, seq)
) $clustered;
CREATE INDEX commits_by_actor ON commits (store, actor_name, seq);
CREATE INDEX commits_by_run ON commits (store, run, seq) WHERE run IS NOT NULL;

-- Live memories only. Content comes last, so that SQLite lists the rest without reading it.
CREATE TABLE memories (
    store      BIGINT NOT NULL,
    id         $ordered NOT NULL,
    path       $ordered NOT NULL,
    sha256     TEXT NOT NULL,
    size       BIGINT NOT NULL,
    metadata   TEXT NOT NULL,
    version_id $ordered NOT NULL,
    seq        BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    chain      BIGINT NOT NULL,  -- what the splices behind the head cost to read
    content    TEXT NOT NULL
);
-- With the path in it, a page by ID can pass over paths that do not match without reading their rows.
CREATE INDEX memories_by_id ON memories (store, id, path);
CREATE UNIQUE INDEX memories_by_path ON memories (store, path);
CREATE INDEX nested_indexes ON memories (store, path) WHERE substr(path, length(path) - 9) = '/MEMORY.md';

-- A version holds from `seq` up to, but not including, `superseded`. A deletion is superseded by its own commit.
CREATE TABLE versions (
    store            BIGINT NOT NULL,
    id               $ordered NOT NULL,
    seq              BIGINT NOT NULL,
    superseded       BIGINT,
    memory_id        $ordered NOT NULL,
    operation        TEXT NOT NULL,
    path             $ordered,
    old_path         $ordered,
    sha256           TEXT,
    size             BIGINT,
    metadata         TEXT,
    redacted_at      BIGINT,
    redacted_by      TEXT,
    path_redacted_at BIGINT,
    erased_at        BIGINT,
    splice_offset    BIGINT,
    splice_length    BIGINT,
    text             $bytes
);
CREATE UNIQUE INDEX versions_by_id ON versions (store, id);
CREATE INDEX versions_by_memory ON versions (store, memory_id, id);
CREATE INDEX versions_by_operation ON versions (store, operation, id) WHERE operation <> 'created';
CREATE INDEX redacted_versions ON versions (store) WHERE redacted_at IS NOT NULL;
-- Heads are found through `memories`, so a create does not pay for this one.
CREATE INDEX past_versions_by_path ON versions (store, path, seq, superseded) WHERE superseded IS NOT NULL;

-- Both planners must take any one store to be large, or they read all of it by the wrong index. SQLite is told so.
-- PostgreSQL is kept from learning otherwise, since it would plan a store that it has not seen yet as empty.
$sqlite ANALYZE sqlite_schema;
$sqlite INSERT INTO sqlite_stat1 VALUES ('commits', 'commits', '1000000 500000 1');
$sqlite INSERT INTO sqlite_stat1 VALUES ('commits', 'commits_by_actor', '1000000 500000 100 1');
$sqlite INSERT INTO sqlite_stat1 VALUES ('commits', 'commits_by_run', '1000000 500000 10 1');
$sqlite INSERT INTO sqlite_stat1 VALUES ('memories', 'memories_by_id', '1000000 500000 1 1');
$sqlite INSERT INTO sqlite_stat1 VALUES ('memories', 'memories_by_path', '1000000 500000 1');
$sqlite INSERT INTO sqlite_stat1 VALUES ('versions', 'versions_by_id', '2000000 1000000 1');
$sqlite INSERT INTO sqlite_stat1 VALUES ('versions', 'versions_by_memory', '2000000 1000000 2 1');
$sqlite INSERT INTO sqlite_stat1 VALUES ('versions', 'past_versions_by_path', '1000000 500000 2 1 1');
$sqlite ANALYZE sqlite_schema;
$postgres ALTER TABLE commits ALTER store SET STATISTICS 0;
$postgres ALTER TABLE memories ALTER store SET STATISTICS 0;
$postgres ALTER TABLE versions ALTER store SET STATISTICS 0;

-- Replies kept for idempotency keys.
CREATE TABLE replays (
    key         $ordered PRIMARY KEY,
    account     TEXT NOT NULL,
    subject     $ordered,  -- the store or identity that the reply is about
    seq         BIGINT,    -- the commit whose memories it may tell of; 0 for any in the store, null for none
    created_at  BIGINT NOT NULL,
    expires_at  BIGINT,    -- null while it lasts as long as its store
    fingerprint TEXT,
    reply       TEXT
);
CREATE INDEX replays_by_subject ON replays (account, subject, seq);
CREATE INDEX replays_by_expiry ON replays (expires_at) WHERE expires_at IS NOT NULL;

-- A row means that text was destroyed, and the write-ahead log may still hold it.
CREATE TABLE scrubs (
    id $ordered PRIMARY KEY
);
