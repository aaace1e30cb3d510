// Activity over time: a bar for each span, as wide as it is long and as high as its sampling rate.
"use strict";

const APPLICATION_HUES = [28, 210, 150, 290, 55];
const GAP_MS = 1000;

/** @param {number} ms @param {{dated: boolean, part: boolean}} span */
function moment(ms, { dated, part }) {
	if (!dated)
		return `boot+${(ms / 1000).toFixed(part ? 3 : 1)}s`;
	return new Date(ms).toLocaleString("sv-SE") + (part ? (ms % 1000 / 1000).toFixed(3).slice(1) : "");
}

class Timeline {
	/** @param {Model} model @param {() => void} onChange */
	constructor(model, onChange) {
		this.model = model;
		this.spans = model.profile.spans.map((span, id) => ({ ...span, id })).sort((a, b) => a.start - b.start);
		/** The positions of the first and last bars that were chosen.
		 * @type {?[number, number]} */
		this.range = null;
		this.bars = this.spans.map((span, at) => {
			const bar = make("button", at && span.start - this.spans[at - 1].end > GAP_MS ? "after-gap" : "");
			bar.style.flex = `${Math.max(span.end - span.start, 1)} 0 1px`;
			bar.tabIndex = at ? -1 : 0;
			bar.onclick = event => {
				this.range = [event.shiftKey && this.range ? this.range[0] : at, at];
				onChange();
			};
			find("#timeline").append(bar);
			return bar;
		});
		rove(find("#timeline"), "ArrowLeft", "ArrowRight");
		find("#all-time").onclick = () => {
			this.range = null;
			onChange();
		};
		const first = this.spans[0];
		const last = this.spans[this.spans.length - 1];
		find("#axis :first-child").textContent = moment(first.start, first);
		find("#axis :last-child").textContent = moment(last.end, last);
	}

	/** @returns {?Set<number>} Null for all of them. */
	chosenSpans() {
		const { range } = this;
		return range && new Set(this.spans.slice(Math.min(...range), Math.max(...range) + 1).map(span => span.id));
	}

	/** The busiest applications and, by span, the samples of each of them and then of the rest. */
	count() {
		const stacks = this.model.all.filter(stack =>
			!stack.side && stack.column === this.model.column && stack.span < this.spans.length);
		/** @type {Map<number, number>} */
		const totals = new Map();
		for (const { frames, samples } of stacks)
			totals.set(frames[0], (totals.get(frames[0]) ?? 0) + samples);
		const busiest = [...totals].sort((a, b) => b[1] - a[1]).slice(0, APPLICATION_HUES.length).map(([id]) => id);
		const counts = this.spans.map(() => [...busiest.map(() => 0), 0]);
		for (const { frames, span, samples } of stacks) {
			const rank = busiest.indexOf(frames[0]);
			counts[span][rank < 0 ? busiest.length : rank] += samples;
		}
		return { busiest, counts, others: totals.size > busiest.length };
	}

	draw() {
		const { busiest, counts, others } = this.count();
		const colour = palette();
		const colours = [...busiest.map((_, rank) => colour(APPLICATION_HUES[rank], 75)), colour(220, 10)];
		const samples = this.spans.map(span => counts[span.id].reduce((a, b) => a + b));
		const rates = this.spans.map((span, at) => 1000 * samples[at] / Math.max(span.end - span.start, 1));
		const peak = rates.reduce((a, b) => Math.max(a, b)) || 1;
		const chosen = this.chosenSpans();
		this.spans.forEach((span, at) => {
			const bar = this.bars[at];
			bar.title = `${moment(span.start, span)} to ${moment(span.end, span)}: ` +
				`${this.model.amount(samples[at])}, ${rates[at].toFixed(1)} a second`;
			bar.classList.toggle("outside", chosen !== null && !chosen.has(span.id));
			bar.setAttribute("aria-pressed", String(chosen?.has(span.id) ?? false));
			bar.replaceChildren(...counts[span.id].map((count, rank) => {
				const part = make("span", "");
				part.style.height = percent(count / (samples[at] || 1) * rates[at] / peak);
				part.style.background = colours[rank];
				return part;
			}));
		});
		const labels = [...busiest.map(id => this.model.names[id].name), ...others ? ["others"] : []];
		find("#applications").replaceChildren(`Peak ${grouped(Math.round(peak))}`, ...labels.map((label, rank) => swatch(colours[rank], label)));
		find("#all-time").toggleAttribute("disabled", !chosen);
	}
}
