// The chosen function's source and instructions, with their shares of its samples.
"use strict";

/** @typedef {{heading: string} | {place: string, text: string, samples: number, weight: number}} CodeRow */

const CONTEXT_LINES = 4; // as in html_code.c

class Code {
	/** @param {Model} model */
	constructor(model) {
		this.model = model;
		this.lines = new Map(model.profile.lines.map(([file, line, text]) => [`${file}:${line}`, text]));
		this.wantsSource = true;
		this.chosen = -1;
		for (const view of ["source", "assembly"])
			find(`#show-${view}`).onclick = () => {
				this.wantsSource = view === "source";
				this.choose(this.chosen);
			};
	}

	/** @param {Step} step */
	hitsOf(step) {
		const at = 2 * this.model.column;
		return { samples: step.hits?.[at] ?? 0, weight: step.hits?.[at + 1] ?? 0 };
	}

	/** @param {Step[]} steps @returns {CodeRow[]} */
	sourceRows(steps) {
		/** @type {Map<number, Map<number, {samples: number, weight: number}>>} */
		const files = new Map();
		const none = () => ({ samples: 0, weight: 0 });
		for (const step of steps.filter(each => this.hitsOf(each).samples)) {
			const { file = -1, line = 0 } = step;
			const lines = entry(files, file, () => new Map());
			const sum = entry(lines, line, none);
			sum.samples += this.hitsOf(step).samples;
			sum.weight += this.hitsOf(step).weight;
			for (let near = line - CONTEXT_LINES; near <= line + CONTEXT_LINES; near++)
				if (this.lines.has(`${file}:${near}`))
					entry(lines, near, none);
		}
		/** @type {CodeRow[]} */
		const rows = [];
		for (const [file, lines] of files) {
			rows.push({ heading: this.model.profile.files[file] ?? "(no line is known)" });
			[...lines].sort((a, b) => a[0] - b[0]).forEach(([line, sum], i) => {
				if (i && !lines.has(line - 1))
					rows.push({ heading: "⋯" });
				rows.push({ place: String(line || ""), text: this.lines.get(`${file}:${line}`) ?? "", ...sum });
			});
		}
		return rows;
	}

	/** @param {Step[]} steps @returns {CodeRow[]} */
	assemblyRows(steps) {
		/** @type {CodeRow[]} */
		const rows = [];
		let last = "";
		for (const step of steps) {
			const key = `${step.file}:${step.line}`;
			if (step.gap)
				rows.push({ heading: "⋯" });
			if (step.file !== undefined && key !== last) {
				const name = this.model.profile.files[step.file].split("/").pop();
				rows.push({ heading: `${name}:${step.line}  ${this.lines.get(key)?.trim() ?? ""}` });
			}
			last = key;
			rows.push({ place: step.at, text: step.text ?? "", ...this.hitsOf(step) });
		}
		return rows;
	}

	/** @param {number} id */
	choose(id) {
		const { model } = this;
		this.chosen = id;
		const steps = model.profile.code.filter(code => model.functionNames[code.id] === id).flatMap(code => code.steps);
		const hasSource = steps.some(step => this.lines.has(`${step.file}:${step.line}`));
		const source = hasSource && this.wantsSource;
		press("#show-source", source);
		press("#show-assembly", !source && steps.length > 0);
		find("#show-source").toggleAttribute("disabled", !hasSource);
		find("#show-assembly").toggleAttribute("disabled", !steps.length);
		find("#code-note").textContent = steps.length
			? `Shares of this function's own samples, over the whole time.${hasSource ? "" : " No source: see opreport --search-dirs."}`
			: "The page holds code only for the named functions with the most samples of their own.";
		this.draw(source ? this.sourceRows(steps) : this.assemblyRows(steps),
			steps.reduce((sum, step) => sum + this.hitsOf(step).weight, 0) || 1);
	}

	/** Scrolls to the hottest row.
	 * @param {CodeRow[]} rows @param {number} whole */
	draw(rows, whole) {
		const body = find("#code tbody");
		body.replaceChildren();
		let hottest = { weight: 0, line: body };
		for (const row of rows) {
			if ("heading" in row) {
				body.append(make("tr", "heading", Object.assign(make("td", "", row.heading), { colSpan: 4 })));
				continue;
			}
			const line = make("tr", "",
				make("td", "number", row.samples ? percent(row.weight / whole) : ""),
				make("td", "number quiet", row.samples ? grouped(row.samples) : ""),
				make("td", "number quiet", row.place),
				withBar(make("td", "", row.text), row.weight / whole));
			body.append(line);
			if (row.weight > hottest.weight)
				hottest = { weight: row.weight, line };
		}
		const view = find("#code-view");
		view.scrollTop = hottest.line.offsetTop - view.clientHeight / 2;
	}
}
