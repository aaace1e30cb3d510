// Ties the parts of the page together.
"use strict";

/** @type {{command: string[], profile: Profile, baseline?: Profile}} */
const data = JSON.parse(find("#data").textContent ?? "");
const model = new Model(data.profile, data.baseline);
const flame = new Flame(model, chooseFunction);
const table = new FunctionTable(model, chooseFunction);
const code = new Code(model);
const timeline = new Timeline(model, recount);
const eventMenu = /** @type {HTMLSelectElement} */ (find("#event"));
const searchBox = /** @type {HTMLInputElement} */ (find("#search"));

/** @param {number} id */
function chooseFunction(id) {
	find("#chosen").textContent = model.names[id].name;
	find("#chosen").title = `${model.names[id].name} in ${model.names[id].path}`;
	table.choose(id);
	code.choose(id);
}

function applySearch() {
	const found = searchBox.value ? model.search(searchBox.value) : null;
	flame.hits = table.hits = found && found.hits;
	find("#matched").textContent = found ? `${percent(model.share(found.sum))} match` : "";
}

/** After another event or time is chosen. */
function recount() {
	const spans = timeline.chosenSpans();
	model.choose(eventMenu.selectedIndex, spans);
	const { columns, seconds, recordings, hasStacks } = data.profile;
	const margin = [...spans ?? []].reduce((most, id) => Math.max(most, data.profile.spans[id].margin), 0);
	const machines = new Set(recordings.map(each => [each.hostname, each.architecture, each.kernel].filter(Boolean).join(" ")));
	find("#summary").textContent = [
		`${model.amount(model.whole.samples)} of ${columns[model.column].event} in ${spans ? "the chosen time" : `${seconds.toFixed(1)} s`}`,
		margin ? `an estimate, good to ${Math.ceil(margin)} points` : "",
		machines.size > 2 ? `${machines.size} machines` : [...machines].join(", "),
		hasStacks ? "" : "no call stacks: record with opcontrol --callgraph=N or operf -g to see callers",
	].filter(Boolean).join(" · ");
	applySearch();
	flame.rebuild();
	table.rebuild();
	timeline.draw();
	if (table.chosen >= 0 || table.rows.length)
		chooseFunction(table.chosen >= 0 ? table.chosen : table.rows[0].id);
}

function showRecord() {
	const { profile, baseline } = data;
	const programs = timeline.count().busiest.map(id => model.names[id].name);
	document.title = find("#title").textContent =
		`${baseline ? "Changes in" : "Profile of"} ${programs[0]}${programs.length > 1 ? " and others" : ""}`;
	const sides = baseline ? [baseline, profile] : [profile];
	for (const side of sides) {
		if (baseline)
			find("#ledger tbody").append(make("tr", "", make("td", ""), make("td", "quiet", side === baseline ? "First profile" : "Second profile")));
		for (const { label, remedy, value, loss } of side.account)
			find("#ledger tbody").append(make("tr", loss ? "loss" : "", make("td", "number", grouped(value)),
				make("td", "", label ?? "unknown to this version", make("span", "quiet", remedy ? `: ${remedy}` : ""))));
	}
	find("#preamble").textContent = [...sides.flatMap(side => side.preamble), ["opreport", ...data.command].join(" ")].join("\n");

	const warnings = [...new Set(sides.flatMap(side => [...side.notes, ...side.messages]))].filter(line => !line.startsWith("Using "));
	find("#warnings").hidden = !warnings.length;
	find("#warnings summary").textContent = `Before you trust the figures (${warnings.length})`;
	find("#warnings ul").append(...warnings.map(line => make("li", "", line)));
}

function invert() {
	press("#invert", flame.inverted = !flame.inverted);
	flame.rebuild();
}

/** @param {boolean} dark */
function setTheme(dark) {
	document.documentElement.classList.toggle("dark", dark);
	flame.draw();
	timeline.draw();
}

function search() {
	applySearch();
	flame.draw();
	table.draw();
}

/** @param {KeyboardEvent} event */
function shortcut(event) {
	if (event.target === searchBox || event.target === eventMenu || event.ctrlKey || event.metaKey || event.altKey)
		return;
	if (event.key === "/")
		searchBox.focus();
	else if (event.key === "i")
		invert();
	else if (event.key === "Escape")
		flame.zoom(flame.root);
	else
		return;
	event.preventDefault();
}

function start() {
	const prefersDark = matchMedia("(prefers-color-scheme: dark)");
	document.documentElement.classList.toggle("dark", prefersDark.matches);
	prefersDark.onchange = () => setTheme(prefersDark.matches);
	find("#theme").onclick = () => setTheme(!document.documentElement.classList.contains("dark"));
	eventMenu.append(...data.profile.columns.map(column => make("option", "", column.title)));
	eventMenu.hidden = eventMenu.length < 2;
	eventMenu.onchange = recount;
	searchBox.oninput = search;
	find("#invert").onclick = invert;
	find("#reset").onclick = () => flame.zoom(flame.root);
	find("#swap").hidden = !data.baseline;
	find("#swap").onclick = () => {
		flame.side = 1 - flame.side;
		press("#swap", flame.side === 1);
		flame.rebuild();
	};
	addEventListener("keydown", shortcut);
	addEventListener("resize", () => flame.draw());
	showRecord();
	recount();
}

start();
