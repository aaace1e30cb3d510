// The table of functions, and the callers and callees of the chosen one.
"use strict";

const PAGE_ROWS = 100;

/** @typedef {ReturnType<Model["functionSums"]>[0]} FunctionRow */
/** @typedef {{title: string, text?: boolean, value: (row: FunctionRow) => any, cell: (value: any) => HTMLElement}} Field */

/** @param {Model} model @returns {Field[]} */
function tableFields(model) {
	/** @param {string} text */
	const number = text => make("td", "number", text);
	/** @param {number} value */
	const share = value => withBar(number(percent(value)), value);
	/** @param {string} text */
	const name = text => Object.assign(make("td", "name", text), { title: text });
	/** @type {Field[]} */
	const fields = [
		{ title: "Self", value: row => model.share(row.self), cell: share },
		{ get title() { return model.unit === "ms" ? "ms" : "Samples"; }, value: row => Math.round(row.self.samples), cell: value => number(grouped(value)) },
	];
	if (model.baseline)
		fields.push({ title: "Was", value: row => model.share(row.self, 1), cell: share },
			{ title: "Change", value: row => model.change(row.self), cell: value => number(points(value)) });
	if (model.profile.hasStacks)
		fields.push({ title: "Total", value: row => model.share(row.total), cell: share });
	return [...fields,
		{ title: "Function", text: true, value: row => row.name, cell: name },
		{ title: "Image", text: true, value: row => row.image, cell: name }];
}

class FunctionTable {
	/** @param {Model} model @param {(id: number) => void} onChoose */
	constructor(model, onChoose) {
		this.model = model;
		this.onChoose = onChoose;
		this.fields = tableFields(model);
		this.order = this.fields[0];
		this.ascending = false;
		this.limit = PAGE_ROWS;
		this.chosen = -1;
		/** @type {?boolean[]} */
		this.hits = null;
		/** @type {FunctionRow[]} */
		this.rows = [];
		this.heads = this.fields.map(field => {
			const button = make("button", "", field.title);
			button.onclick = () => {
				this.ascending = field === this.order ? !this.ascending : Boolean(field.text);
				this.order = field;
				this.draw();
			};
			return make("th", field.text ? "" : "number", button);
		});
		find("#functions thead").append(make("tr", "", ...this.heads));
		rove(find("#functions tbody"), "ArrowUp", "ArrowDown");
		find("#more").onclick = () => {
			this.limit *= 4;
			this.draw();
		};
	}

	rebuild() {
		this.rows = this.model.functionSums();
		this.heads.forEach((head, i) => head.firstChild?.firstChild?.replaceWith(this.fields[i].title));
		this.draw();
	}

	draw() {
		const { value } = this.order;
		const sign = this.ascending ? 1 : -1;
		this.rows.sort((a, b) => sign * (Number(value(a) > value(b)) - Number(value(a) < value(b))));
		this.heads.forEach((head, i) => head.setAttribute("aria-sort",
			this.fields[i] !== this.order ? "none" : this.ascending ? "ascending" : "descending"));
		const rows = this.rows.filter(row => !this.hits || this.hits[row.id]);
		find("#more").hidden = rows.length <= this.limit;
		find("#more").textContent = `${grouped(this.limit)} of ${grouped(rows.length)}: show more`;
		const body = find("#functions tbody");
		body.replaceChildren();
		rows.slice(0, this.limit).forEach((row, i) => {
			const line = make("tr", "", ...this.fields.map(field => field.cell(field.value(row))));
			line.tabIndex = i ? -1 : 0;
			line.dataset.id = String(row.id);
			line.setAttribute("aria-current", String(row.id === this.chosen));
			line.onclick = line.onfocus = () => row.id === this.chosen || this.onChoose(row.id);
			body.append(line);
		});
	}

	/** @param {number} id */
	choose(id) {
		this.chosen = id;
		for (const line of document.querySelectorAll("#functions tbody tr"))
			line.setAttribute("aria-current", String(line.getAttribute("data-id") === String(id)));
		find("#arcs").hidden = !this.model.profile.hasStacks;
		this.drawArcs(find("#callers"), -1);
		this.drawArcs(find("#callees"), 1);
	}

	/** @param {HTMLElement} list @param {number} step */
	drawArcs(list, step) {
		const { model } = this;
		const arcs = model.neighbours(this.chosen, step);
		list.replaceChildren(...arcs.slice(0, PAGE_ROWS).map(([id, sum]) => {
			const button = make("button", "name", `${percent(model.share(sum))} ${model.names[id].name}`);
			button.title = `${model.amount(sum.samples)}: ${model.names[id].name} in ${model.names[id].image}`;
			button.onclick = () => {
				this.onChoose(id);
				list.querySelector("button")?.focus();
			};
			return withBar(make("li", "", button), model.share(sum));
		}));
		if (!arcs.length || arcs.length > PAGE_ROWS)
			list.append(make("li", "quiet", arcs.length ? `and ${grouped(arcs.length - PAGE_ROWS)} more` : "none seen"));
	}
}
