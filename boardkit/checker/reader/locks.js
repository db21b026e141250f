// Section 7: which tasks are locks.

// With `s`, since a lock's name may begin with a line break.
const LOCK_LABEL = /^lock:[1-9][0-9]*:./s;
const LOCK_NEEDS = ["boardkit-run", "boardkit-lock"];

/** @param {Record<string, any>} body Of an accepted `task` entry. */
export const describesLock = ({ task, safety, needs }) =>
  (safety ?? "once") !== "once" &&
  LOCK_NEEDS.every((need) => needs?.includes(need)) &&
  LOCK_LABEL.test(task);
