// A card with a long list and a box that filters it. The words live in the address.

import { h, update } from './dom.js';

export const wordsOf = (text) => (text ?? '').toLowerCase().split(/\s+/).filter(Boolean);

export function searchBox(label, hint) {
  return h('input', { type: 'search', 'aria-label': label, placeholder: `Filter by ${hint}  ( / )`, value: new URLSearchParams(location.search).get('q') });
}

// onSearch calls filter at each change of the box.
export function onSearch(search, filter) {
  search.addEventListener('input', () => {
    filter();
    history.replaceState(null, '', location.pathname + (search.value ? `?${new URLSearchParams({ q: search.value })}` : ''));
  });
}

// matching returns the rows whose text has each word in the box.
export function matching(rows, search, textOf) {
  const words = wordsOf(search.value);
  return words.length === 0 ? rows : rows.filter((row) => {
    const text = textOf(row).toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

// searchable returns the card's element, and the function that gives it its rows. nothing makes what stands in place of an empty list.
export function searchable({ kind, search, list, textOf, nothing }) {
  const bottom = h('div');
  let all = [];
  function filter(startOver) {
    const rows = matching(all, search, textOf);
    list.element.hidden = rows.length === 0;
    list.show(rows, startOver);
    update(bottom, rows.length === 0 && nothing());
  }
  onSearch(search, () => filter(true));
  return {
    element: h('section', { class: `card listing ${kind}` }, h('div', { class: 'toolbar' }, search), list.element, bottom),
    show(rows) {
      all = rows;
      filter(false);
    },
  };
}
