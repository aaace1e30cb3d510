// The profile as opreport wrote it, and the sums that the page shows. Nothing here draws.
"use strict";

/**
 * @typedef {object} Profile
 * @property {{path: string, name: string, kernel: boolean}[]} images
 * @property {[string, number][]} functions A name and an image.
 * @property {string[]} [imageKeys] With a baseline: what the two profiles' images meet by.
 * @property {string[]} [functionKeys] The same, within an image.
 * @property {string} nodes Packed pairs: a function, and how far back its caller's node is, or 0.
 * @property {string} stacks Packed sixes: leaf node, application, column, span, samples, weight.
 * @property {{start: number, end: number, dated: boolean, part: boolean, margin: number}[]} spans In ms since 1970, or since
 *   boot. The samples of parts are also in a span past the last, where they are exact.
 * @property {{title: string, event: string, sampling: string}[]} columns
 * @property {{label: ?string, remedy: ?string, value: number, loss: boolean}[]} account
 * @property {{hostname: ?string, architecture: ?string, kernel: ?string}[]} recordings
 * @property {{id: number, steps: Step[]}[]} code Not in a baseline, nor are files and lines.
 * @property {string[]} files
 * @property {[number, number, string][]} lines A file, a line number and its text.
 * @property {string[]} preamble
 * @property {string[]} notes
 * @property {string[]} messages
 * @property {boolean} hasStacks
 * @property {number} seconds
 */
/** An instruction. `hits` has samples and weight for each column.
 * @typedef {{at: string, text: ?string, gap?: boolean, file?: number, line?: number, hits?: number[]}} Step */
/** A function or, where `group` is set, an application or image.
 * @typedef {{name: string, image: string, path: string, kernel: boolean, group: boolean}} Name */
/** `frames` are names, outermost first. `side` is 0 in the profile and 1 in the baseline.
 * @typedef {{frames: number[], side: number, column: number, span: number, samples: number, weight: number}} Stack */
/** Weights by side, and the profile's samples.
 * @typedef {{weight: number[], samples: number}} Sum */

/** @returns {Sum} */
function emptySum() {
	return { weight: [0, 0], samples: 0 };
}

/** @param {Sum} sum @param {Stack} stack */
function addStack(sum, stack) {
	sum.weight[stack.side] += stack.weight;
	if (!stack.side)
		sum.samples += stack.samples;
}

/** @template K, V @param {Map<K, V>} map @param {K} key @param {() => V} make @returns {V} */
function entry(map, key, make) {
	let value = map.get(key);
	if (value === undefined)
		map.set(key, value = make());
	return value;
}

/** Undoes pack() of view_html.c.
 * @param {string} text */
function unpack(text) {
	const BASE = 29, LAST = "?".charCodeAt(0), MORE = "]".charCodeAt(0);
	const numbers = new Float64Array(text.length);
	let count = 0;
	for (let at = 0, scale = 1; at < text.length; at++) {
		const digit = text.charCodeAt(at);
		if (digit >= MORE) {
			numbers[count] += scale * (digit - MORE);
			scale *= BASE;
		} else {
			numbers[count++] += scale * (digit - LAST);
			scale = 1;
		}
	}
	return numbers.subarray(0, count);
}

/** The names from the outermost caller down to a node, with room for `above` more at the start.
 * @param {Int32Array} nodes @param {number[]} names By function. @param {number} leaf @param {number} above */
function pathTo(nodes, names, leaf, above) {
	let depth = above + 1;
	for (let node = leaf; nodes[2 * node + 1]; node -= nodes[2 * node + 1])
		depth++;
	/** @type {number[]} */
	const frames = new Array(depth);
	for (let node = leaf; depth > above; node -= nodes[2 * node + 1])
		frames[--depth] = names[nodes[2 * node]];
	return frames;
}

class Model {
	/** @param {Profile} profile @param {Profile | undefined} baseline */
	constructor(profile, baseline) {
		this.profile = profile;
		this.baseline = baseline;
		/** @type {Name[]} */
		this.names = [];
		/** @type {Map<string, number>} */
		this.ids = new Map();
		/** @type {Stack[]} */
		this.all = [];
		/** The name of each of the profile's functions. */
		this.functionNames = this.read(profile, 0);
		if (baseline)
			this.read(baseline, 1);
		this.column = 0;
		/** The stacks of the chosen event and time.
		 * @type {Stack[]} */
		this.stacks = [];
		this.whole = emptySum();
	}

	/** What `samples` counts in the chosen column. */
	get unit() {
		return this.profile.columns[this.column].sampling === "waits" ? "ms" : "samples";
	}

	/** A number of `samples`, with its unit.
	 * @param {number} samples */
	amount(samples) {
		return `${grouped(Math.round(samples))} ${this.unit}`;
	}

	/** @param {string} key @param {string} name @param {Profile["images"][0]} image @param {boolean} group */
	intern(key, name, image, group) {
		const { path, kernel } = image;
		return entry(this.ids, key, () => this.names.push({ name, image: image.name, path, kernel, group }) - 1);
	}

	/** @param {Profile} from @param {number} side */
	read(from, side) {
		const { images, functionKeys, imageKeys = images.map(image => image.path) } = from;
		const nodes = new Int32Array(unpack(from.nodes));
		const stacks = unpack(from.stacks);
		const functions = from.functions.map(([name, image], id) =>
			this.intern(functionKeys ? `f${functionKeys[id]} ${imageKeys[image]}` : `f${id}`,
				name === images[image].path ? `${images[image].name} (no symbol)` : name, images[image], false));
		const applications = images.map((image, id) => this.intern(`a${imageKeys[id]}`, image.name, image, true));
		const libraries = images.map((image, id) => this.intern(`i${imageKeys[id]}`, image.name, image, true));
		const columns = from.columns.map((own, id) => side ? this.columnLike(own) : id);
		for (let at = 0; at < stacks.length; at += 6) {
			const image = from.functions[nodes[2 * stacks[at]]][1];
			const underLibrary = !from.hasStacks && image !== stacks[at + 1];
			const frames = pathTo(nodes, functions, stacks[at] | 0, underLibrary ? 2 : 1);
			frames[0] = applications[stacks[at + 1]];
			if (underLibrary)
				frames[1] = libraries[image];
			this.all.push({
				frames, side, column: columns[stacks[at + 2]],
				span: stacks[at + 3] | 0, samples: from.columns[stacks[at + 2]].sampling === "waits" ? stacks[at + 5] / 1e6 : stacks[at + 4],
				weight: stacks[at + 5],
			});
		}
		return functions;
	}

	/** @param {Profile["columns"][0]} other A baseline's column. */
	columnLike(other) {
		const { columns } = this.profile;
		const alike = columns.filter(column => column.event === other.event && column.sampling === other.sampling);
		return columns.indexOf(alike.find(column => column.title === other.title) ?? alike[0]);
	}

	/** @param {number} column @param {?Set<number>} spans Of the profile; a baseline stays whole. */
	choose(column, spans) {
		this.column = column;
		this.stacks = this.all.filter(stack => stack.column === column &&
			(stack.side || (spans ? spans.has(stack.span) : !this.profile.spans[stack.span]?.part)));
		this.whole = emptySum();
		for (const stack of this.stacks)
			addStack(this.whole, stack);
	}

	/** From 0 to 1.
	 * @param {Sum} sum */
	share(sum, side = 0) {
		return sum.weight[side] / (this.whole.weight[side] || 1);
	}

	/** @param {Sum} sum */
	change(sum) {
		return this.share(sum) - this.share(sum, 1);
	}

	/** A stack counts once in a total, however often the function is in it. */
	functionSums() {
		const rows = this.names.map((name, id) => ({ ...name, id, self: emptySum(), total: emptySum(), last: -1 }));
		this.stacks.forEach((stack, number) => {
			const { frames } = stack;
			addStack(rows[frames[frames.length - 1]].self, stack);
			for (let i = 0; i < frames.length; i++) {
				const row = rows[frames[i]];
				if (row.last !== number)
					addStack(row.total, stack);
				row.last = number;
			}
		});
		return rows.filter(row => !row.group && row.last >= 0);
	}

	/** Callers for a step of -1 and callees for 1, largest first.
	 * @param {number} id @param {number} step */
	neighbours(id, step) {
		/** @type {Map<number, Sum & {last: ?Stack}>} */
		const sums = new Map();
		for (const stack of this.stacks) {
			const { frames } = stack;
			for (let i = frames.indexOf(id); i >= 0 && !stack.side; i = frames.indexOf(id, i + 1)) {
				const other = frames[i + step];
				if (other === undefined || this.names[other].group)
					continue;
				const sum = entry(sums, other, () => ({ ...emptySum(), last: null }));
				if (sum.last !== stack)
					addStack(sum, stack);
				sum.last = stack;
			}
		}
		return [...sums].sort((a, b) => b[1].weight[0] - a[1].weight[0]);
	}

	/** The names that hold a text, in any letter case, and the sum of their stacks.
	 * @param {string} text */
	search(text) {
		const wanted = text.toLowerCase();
		const hits = this.names.map(name => `${name.name}\n${name.image}`.toLowerCase().includes(wanted));
		const sum = emptySum();
		for (const stack of this.stacks)
			if (stack.frames.some(id => hits[id]))
				addStack(sum, stack);
		return { hits, sum };
	}
}

/** A box of the flame graph. Its children are worked out only once it is wide enough to draw. */
class Frame {
	/** @param {number} id A name, or -1 for the root. @param {?Frame} parent */
	constructor(id, parent) {
		this.id = id;
		this.parent = parent;
		/** @type {number} */
		this.depth = parent ? parent.depth + 1 : 0;
		this.sum = emptySum();
		/** @type {Stack[]} */
		this.stacks = [];
		/** @type {?Frame[]} */
		this.known = null;
	}

	/** @param {boolean} inverted @returns {Frame[]} */
	children(inverted) {
		if (this.known)
			return this.known;
		/** @type {Map<number, Frame>} */
		const byName = new Map();
		for (const stack of this.stacks) {
			const { frames } = stack;
			if (this.depth >= frames.length)
				continue;
			const id = frames[inverted ? frames.length - 1 - this.depth : this.depth];
			let child = byName.get(id); // not entry(): a closure for each stack and level is slow
			if (!child)
				byName.set(id, child = new Frame(id, this));
			child.stacks.push(stack);
			addStack(child.sum, stack);
		}
		this.stacks = [];
		this.known = [...byName.values()].sort((a, b) => b.sum.weight[0] - a.sum.weight[0] || b.sum.weight[1] - a.sum.weight[1]);
		return this.known;
	}
}
