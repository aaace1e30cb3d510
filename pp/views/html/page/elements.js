// Making elements and figures. A profile's strings reach the page only as text nodes and titles.
"use strict";

/** @param {string} selector */
function find(selector) {
	return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** @param {string} tag @param {string} className @param {(string | Node)[]} children */
function make(tag, className, ...children) {
	const element = document.createElement(tag);
	element.className = className;
	element.append(...children);
	return element;
}

/** Draws a bar behind an element.
 * @param {HTMLElement} element @param {number} share */
function withBar(element, share) {
	element.classList.add("share");
	element.style.setProperty("--share", percent(share));
	return element;
}

/** @param {string} selector @param {boolean} on */
function press(selector, on) {
	find(selector).setAttribute("aria-pressed", String(on));
}

/** @param {number} share */
function percent(share) {
	return `${(100 * share).toFixed(2)}%`;
}

/** In percentage points.
 * @param {number} change */
function points(change) {
	return `${change > 0 ? "+" : ""}${(100 * change).toFixed(2)}`;
}

/** @param {number} number */
function grouped(number) {
	return String(number).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** @param {string} name */
function themeValue(name) {
	return getComputedStyle(document.documentElement).getPropertyValue(name);
}

/** Gives colours on which the theme's ink can be read.
 * @returns {(hue: number, saturation: number) => string} */
function palette() {
	const lightness = Number(themeValue("--lightness"));
	return (hue, saturation) => `hsl(${hue} ${lightness < 50 ? saturation * 0.7 : saturation}% ${lightness}%)`;
}

/** @param {string} colour @param {string} label */
function swatch(colour, label) {
	const box = make("span", "swatch");
	box.style.background = colour;
	return make("span", "", box, label);
}

/** Makes a list one stop for Tab, with arrow keys inside it.
 * @param {HTMLElement} list @param {string} back @param {string} forward */
function rove(list, back, forward) {
	list.addEventListener("keydown", event => {
		const from = /** @type {HTMLElement} */ (event.target);
		const to = event.key === back ? from.previousElementSibling : event.key === forward ? from.nextElementSibling : null;
		if (!(to instanceof HTMLElement))
			return;
		event.preventDefault();
		from.tabIndex = -1;
		to.tabIndex = 0;
		to.focus();
	});
}
