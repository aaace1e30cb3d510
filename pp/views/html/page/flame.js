// The flame graph, from the root down. Its cost goes by the boxes that are wide enough to see.
"use strict";

const ROW = 20;
const NARROWEST = 1;
const TALLEST_CANVAS = 16000; // device pixels; browsers refuse much more
const HUES = { user: 28, kernel: 165, group: 220, match: 290, more: 4, less: 215 };

/** @typedef {{frame: Frame, x: number, width: number}} Box */

class Flame {
	/** @param {Model} model @param {(id: number) => void} onChoose */
	constructor(model, onChoose) {
		this.model = model;
		this.onChoose = onChoose;
		this.canvas = /** @type {HTMLCanvasElement} */ (find("#flame"));
		this.inverted = false;
		/** Whose shares the widths are. */
		this.side = 0;
		/** @type {?boolean[]} */
		this.hits = null;
		/** By depth.
		 * @type {Box[][]} */
		this.rows = [];
		this.root = this.zoomed = this.cursor = new Frame(-1, null);
		this.canvas.onmousemove = event => this.describe(this.frameAt(event) ?? this.cursor);
		this.canvas.onmouseleave = () => this.describe(this.cursor);
		this.canvas.onclick = event => this.zoom(this.frameAt(event) ?? this.zoomed);
		this.canvas.onkeydown = event => this.key(event);
	}

	rebuild() {
		this.root = this.zoomed = this.cursor = new Frame(-1, null);
		this.root.stacks = this.model.stacks;
		this.root.sum = this.model.whole;
		this.draw();
	}

	/** @param {Frame} frame */
	zoom(frame) {
		this.zoomed = this.cursor = frame;
		this.draw();
		if (frame.parent && !this.model.names[frame.id].group)
			this.onChoose(frame.id);
	}

	/** @param {MouseEvent} event */
	frameAt(event) {
		const { left, top } = this.canvas.getBoundingClientRect();
		const x = event.clientX - left;
		return this.rows[Math.floor((event.clientY - top) / ROW)]?.find(box => x >= box.x && x < box.x + box.width)?.frame;
	}

	/** @param {KeyboardEvent} event */
	key(event) {
		const row = this.rows[this.cursor.depth];
		const at = row.findIndex(box => box.frame === this.cursor);
		/** @type {Record<string, ?Frame | undefined>} */
		const moves = {
			ArrowUp: this.cursor.parent,
			ArrowDown: this.rows[this.cursor.depth + 1]?.find(box => box.frame.parent === this.cursor)?.frame,
			ArrowLeft: row[at - 1]?.frame,
			ArrowRight: row[at + 1]?.frame,
		};
		if (event.key === "Enter" || event.key === " ") {
			this.zoom(this.cursor);
		} else if (event.key in moves) {
			this.cursor = moves[event.key] ?? this.cursor;
			this.draw();
		} else {
			return;
		}
		event.preventDefault();
		const view = find("#flame-view");
		const top = this.cursor.depth * ROW;
		view.scrollTop = Math.min(top, Math.max(view.scrollTop, top + ROW - view.clientHeight));
	}

	/** @param {Frame} frame */
	label(frame) {
		return frame.parent ? this.model.names[frame.id].name : "all";
	}

	/** @param {Frame} frame */
	describe(frame) {
		const { model } = this;
		const name = model.names[frame.id];
		let text = `${percent(model.share(frame.sum))}, ${model.amount(frame.sum.samples)}`;
		if (model.baseline)
			text += ` (was ${percent(model.share(frame.sum, 1))}, ${points(model.change(frame.sum))} points)`;
		text += `: ${this.label(frame)}${name && !name.group ? ` in ${name.image}` : ""}`;
		find("#frame").textContent = this.canvas.title = text;
	}

	/** @param {number} width @param {number} deepest */
	layOut(width, deepest) {
		this.rows = [];
		for (let frame = /** @type {?Frame} */ (this.zoomed); frame; frame = frame.parent)
			this.rows[frame.depth] = [{ frame, x: 0, width }];
		const scale = width / (this.zoomed.sum.weight[this.side] || 1);
		while (this.rows.length < deepest) {
			const row = [];
			for (const box of this.rows[this.rows.length - 1]) {
				let x = box.x;
				for (const frame of box.frame.children(this.inverted)) {
					const own = frame.sum.weight[this.side] * scale;
					if (own >= NARROWEST)
						row.push({ frame, x, width: own });
					x += own;
				}
			}
			if (!row.length)
				break;
			this.rows.push(row);
		}
	}

	/** @param {Frame} frame @returns {[number, number]} A hue and a saturation. */
	tint(frame) {
		const { model } = this;
		const name = model.names[frame.id];
		if (this.hits)
			return this.hits[frame.id] ? [HUES.match, 85] : [HUES.group, 8];
		if (model.baseline) {
			const change = model.change(frame.sum);
			const larger = Math.max(model.share(frame.sum), model.share(frame.sum, 1)) || 1;
			return [change > 0 ? HUES.more : HUES.less, 100 * Math.sqrt(Math.abs(change) / larger)];
		}
		if (!name || name.group)
			return [HUES.group, 22];
		const spread = frame.id * 11 % 30 - 15;
		return name.kernel ? [HUES.kernel + spread, 50] : [HUES.user + spread, 90];
	}

	drawLegend() {
		const colour = palette();
		find("#legend").replaceChildren(...this.model.baseline
			? [swatch(colour(HUES.more, 90), "larger share"), swatch(colour(HUES.less, 90), "smaller share")]
			: [swatch(colour(HUES.group, 22), "program or image"), swatch(colour(HUES.user, 90), "user"), swatch(colour(HUES.kernel, 50), "kernel")]);
	}

	draw() {
		const { canvas } = this;
		const width = canvas.clientWidth;
		this.layOut(width, TALLEST_CANVAS / devicePixelRatio / ROW);
		if (!this.rows[this.cursor.depth]?.some(box => box.frame === this.cursor))
			this.cursor = this.zoomed;
		canvas.style.height = `${this.rows.length * ROW}px`;
		canvas.width = width * devicePixelRatio;
		canvas.height = this.rows.length * ROW * devicePixelRatio;
		const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
		pen.scale(devicePixelRatio, devicePixelRatio);
		pen.font = `12px ${themeValue("--mono")}`;
		const letter = pen.measureText("m").width;
		const colour = palette();
		const ink = pen.strokeStyle = themeValue("--ink");
		for (const { frame, x, width: own } of this.rows.flat()) {
			const y = frame.depth * ROW;
			pen.globalAlpha = frame.depth < this.zoomed.depth ? 0.55 : 1;
			pen.fillStyle = colour(...this.tint(frame));
			pen.fillRect(x, y, own > 3 ? own - 1 : own, ROW - 1);
			if (frame === this.cursor && frame.parent)
				pen.strokeRect(x + 0.5, y + 0.5, own - 2, ROW - 2);
			const room = Math.floor((own - 8) / letter);
			const label = this.label(frame);
			pen.fillStyle = ink;
			if (room >= 3)
				pen.fillText(label.length > room ? `${label.slice(0, room - 1)}…` : label, x + 4, y + 14, own - 8);
		}
		this.drawLegend();
		this.describe(this.cursor);
		find("#reset").toggleAttribute("disabled", this.zoomed === this.root);
	}
}
