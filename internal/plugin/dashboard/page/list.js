// A table that has elements only for the rows in sight, so its cost does not grow with its length.

import { h, update } from './dom.js';

const rowHeight = 48;
const spare = 6;
const indexOf = (row) => Number(row.ariaRowIndex) - 2; // It counts from 1, and the titles are a row.

export class WindowedList {
  #rows = [];
  #current = 0; // The row that Tab leads to. It is drawn even out of sight, so that it keeps the focus.
  #body = h('div', { role: 'rowgroup', class: 'list-body' });
  #key;
  #cells;

  // cells returns one element for each title. The first link among them takes the focus.
  constructor({ label, titles, key, cells }) {
    this.#key = key;
    this.#cells = cells;
    const head = h('div', { role: 'row', class: 'list-head', 'aria-rowindex': 1 }, titles.map((title) => h('div', { role: 'columnheader' }, title)));
    this.element = h('div', { role: 'grid', class: 'list', 'aria-label': label }, head, this.#body);
    this.element.addEventListener('scroll', () => this.#draw());
    this.element.addEventListener('keydown', (event) => this.#move(event));
    this.element.addEventListener('focusin', (event) => {
      const row = event.target.closest('.list-row');
      if (row) this.#current = indexOf(row);
    });
    new ResizeObserver(() => this.#draw()).observe(this.element);
  }

  // show replaces the rows. Unless told to start over, it keeps what is in sight where it is as rows above come and go.
  show(rows, startOver) {
    const old = this.#rows;
    const scrolled = this.element.scrollTop;
    const top = Math.floor(scrolled / rowHeight);
    const find = (row) => {
      const key = row && this.#key(row);
      return row ? rows.findIndex((other) => this.#key(other) === key) : -1;
    };
    // A row that moves far, as when its job starts, must not take the view along: go by the median.
    const shifts = old.slice(top, top + 5).map(find).flatMap((now, i) => (now < 0 ? [] : [now - top - i])).sort((a, b) => a - b);
    const shift = scrolled > 0 ? (shifts[shifts.length >> 1] ?? 0) : 0;
    const current = find(old[this.#current]);

    this.#rows = rows;
    this.#current = startOver ? 0 : current >= 0 ? current : Math.max(0, Math.min(this.#current, rows.length - 1));
    this.element.ariaRowCount = rows.length + 1;
    this.#body.style.height = `${rows.length * rowHeight}px`;
    if (startOver) this.element.scrollTop = 0;
    else if (shift) this.element.scrollTop = scrolled + shift * rowHeight;
    this.#draw(true);
  }

  get place() {
    return { scrollTop: this.element.scrollTop, current: this.#current };
  }

  goTo({ scrollTop, current }) {
    this.#current = Math.max(0, Math.min(current, this.#rows.length - 1));
    this.element.scrollTop = scrollTop;
    this.#draw();
    this.#focus();
  }

  // Rows that are drawn already are made again only if they are outdated.
  #draw(outdated) {
    const { scrollTop, clientHeight } = this.element;
    const hadFocus = this.#body.contains(document.activeElement);
    const indexes = new Set([this.#current]);
    for (let i = Math.floor(scrollTop / rowHeight) - spare; i < (scrollTop + clientHeight) / rowHeight + spare; i++) indexes.add(i);
    const drawn = new Map(outdated ? [] : [...this.#body.children].map((row) => [indexOf(row), row]));
    const rows = [...indexes].filter((i) => this.#rows[i]).sort((a, b) => a - b).map((i) => drawn.get(i) ?? this.#row(i));
    for (const row of rows) row.querySelector('a').tabIndex = indexOf(row) === this.#current ? 0 : -1;
    update(this.#body, rows);
    if (hadFocus && !this.#body.contains(document.activeElement)) this.#focus();
  }

  #row(index) {
    const row = this.#rows[index];
    const cells = this.#cells(row);
    for (const cell of cells) cell.role = 'gridcell';
    const style = { top: `${index * rowHeight}px`, height: `${rowHeight}px` };
    return h('div', { role: 'row', class: 'list-row', 'data-key': this.#key(row), 'aria-rowindex': index + 2, style }, cells);
  }

  #focus() {
    this.#body.querySelector('a[tabindex="0"]')?.focus({ preventScroll: true });
  }

  #move(event) {
    const page = Math.max(1, Math.floor(this.element.clientHeight / rowHeight) - 1);
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[event.key];
    if (!step || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.#current = Math.max(0, Math.min(this.#current + step, this.#rows.length - 1));
    this.#draw();
    this.#focus();
    document.activeElement.closest('.list-row')?.scrollIntoView({ block: 'nearest' });
    this.#draw();
  }
}
