// Loaded after speedscope by export-trace.test. It steps through the profiles as a user would, and
// logs each one's title and table of functions.
const all = selector => [...document.querySelectorAll(selector)];
const title = () => all("span").map(each => each.firstChild?.nodeValue?.trim()).find(text => text?.includes("(pid "));
const rows = () => all("tr").filter(row => row.textContent.includes("%)")).map(row =>
	`  ${[...row.cells].map(cell => cell.textContent.replace(/ \([^)]*%\)$/, "")).reverse().join(" | ")}`);
const seen = [];
console.warn = console.error = message => seen.push(`complaint: ${message}`);

async function until(condition) {
	for (let tries = 0; !condition(); tries++) {
		if (tries === 1200)
			throw new Error(`never came true: ${condition}`);
		await new Promise(done => setTimeout(done, 50));
	}
}

async function look() {
	await until(() => title() && rows().length);
	for (let left = all("tr").filter(row => row.textContent.includes("(pid ")).length; left--;) {
		const before = [title(), rows().join()];
		seen.push(title(), ...rows().sort());
		document.body.dispatchEvent(new KeyboardEvent("keypress", { key: "n", bubbles: true }));
		await until(() => !left || (title() !== before[0] && rows().length && rows().join() !== before[1]));
	}
}

addEventListener("load", () => look().catch(error => seen.push(error)).then(() =>
	console.log(`SEEN ${btoa(`${seen.join("\n")}\n`)}`)));
