-- What each undo did to a memory. `version_id` is the version that the undo wrote, and `target_id` an ordinary version
-- of the same memory, whose change it reverted or, where it undid an undo, applied again.
CREATE TABLE reversions (
    store       BIGINT NOT NULL,
    memory_id   $ordered NOT NULL,
    version_id  $ordered NOT NULL,
    target_id   $ordered NOT NULL,
    is_reverted BIGINT NOT NULL,
    PRIMARY KEY (store, memory_id, version_id, target_id)
) $clustered;

-- Schema 1 marked an agent's default store by the access `read_write`.
ALTER TABLE mounts ADD COLUMN is_default BIGINT NOT NULL DEFAULT 0;
UPDATE mounts SET is_default = 1 WHERE access = 'read_write';
CREATE UNIQUE INDEX default_mounts ON mounts (identity_id, template_id) WHERE is_default = 1;
