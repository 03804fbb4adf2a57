"""Operations on past versions: undo, activity, editing from an older version, and restoring one."""
