// Looking back through what was noted in the log's order.

/**
 * The last item that came within the log's first frames.
 * @template {{index: number}} Item
 * @param {Item[]} items In the order of their indexes.
 * @param {number} size
 */
export function lastBelow(items, size) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (items[middle].index < size) low = middle + 1;
    else high = middle;
  }
  return low > 0 ? items[low - 1] : undefined;
}
