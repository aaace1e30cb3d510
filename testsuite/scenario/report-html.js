// Appended to copies of opreport's pages by report-html.test. It acts as a user would, and posts
// what it then sees to the page that frames it.
const seen = [];
const say = (what, value) => seen.push(`${what}: ${value}`);
const one = selector => document.querySelector(selector);
const all = selector => [...document.querySelectorAll(selector)];
const texts = selector => all(selector).map(each => each.textContent).join("|");
const rows = selector => all(`${selector} tbody tr`).map(row => [...row.cells].map(cell => cell.textContent).join(" ").trim());
const key = (target, name) => one(target).dispatchEvent(new KeyboardEvent("keydown", { key: name, bubbles: true }));
const sortBy = title => all("#functions th button").find(each => each.textContent === title).click();

function mouse(type, across, depth) {
	const box = one("#flame").getBoundingClientRect();
	one("#flame").dispatchEvent(new MouseEvent(type, { clientX: box.left + across * box.width, clientY: box.top + 20 * depth + 10 }));
	return texts("#frame");
}

function colour(across, depth) {
	const canvas = one("#flame");
	const [red, green, blue] = canvas.getContext("2d").getImageData(across * canvas.width, (20 * depth + 2) * devicePixelRatio, 1, 1).data;
	if (Math.max(red, green, blue) - Math.min(red, green, blue) < 20)
		return "grey";
	return red - green > 40 && blue - green > 40 ? "purple" : red > blue ? "red" : "blue";
}

function type(text) {
	one("#search").value = text;
	one("#search").dispatchEvent(new Event("input"));
}

const scripts = {
	stacks() {
		say("table", rows("#functions").join("|"));
		say("images made", all("img").length);
		say("source", rows("#code").filter(row => /^[\d.]+%/.test(row)).join("|"));
		one("#show-assembly").click();
		say("assembly", rows("#code").filter(row => /^[\d.]+%/.test(row)).join("|"));
		say("hover", mouse("mousemove", 0.7, 4));
		say("click", mouse("click", 0.1, 4));
		say("zoomed", mouse("mousemove", 0.9, 4));
		key("#flame", "Escape");
		["ArrowDown", "ArrowDown", "ArrowDown", "Enter"].forEach(name => key("#flame", name));
		say("keys", `${texts("#chosen")} < ${texts("#callers li")} > ${texts("#callees li")}`);
		key("#flame", "i");
		say("inverted", mouse("mousemove", 0.1, 1));
		type("CRUNCH");
		say("search", `${texts("#matched")}, ${rows("#functions").length} row, ${colour(0.3, 1)} and ${colour(0.7, 1)}`);
		type("");
		sortBy("Total");
		say("by total", rows("#functions")[0]);
		all("#timeline button")[1].click();
		say("second span", texts("#summary").split(" · ")[0]);
		say("ledger", `${texts("#ledger .number")}, lost ${texts("#ledger .loss .number")}`);
		const before = getComputedStyle(document.body).backgroundColor;
		one("#theme").click();
		say("theme changes", before !== getComputedStyle(document.body).backgroundColor);
	},
	seconds() {
		const summary = parts => texts("#summary").split(" · ").slice(0, parts).join(" · ");
		say("bars", `${all("#timeline button").length}, ${summary(1)}, ${rows("#functions").length} functions`);
		all("#timeline button")[3].click();
		say("fourth second", `${summary(2)}, ${rows("#functions")[0]}`);
	},
	flat() {
		say("flat", [1, 2, 3].map(depth => mouse("mousemove", 0.8, depth)).join("|"));
	},
	changes() {
		say("grew", `${mouse("mousemove", 0.3, 3)}, ${colour(0.3, 3)}`);
		say("shrank", `${mouse("mousemove", 0.95, 3)}, ${colour(0.95, 3)}`);
		one("#swap").click();
		say("gone", mouse("mousemove", 0.95, 3));
	},
};

function drive(name) {
	addEventListener("load", () => setTimeout(() => {
		try {
			scripts[name]();
		} catch (error) {
			say("error", error);
		}
		parent.postMessage([name, seen.join("\n")], "*");
	}, 100));
}
