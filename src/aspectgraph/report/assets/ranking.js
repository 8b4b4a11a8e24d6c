// The ranking's filters, and the expansion of an aspect into its terms and phrases.
const TERM_PAGE_SIZE = 10;
const PHRASE_PAGE_SIZE = 12;
const PERCENT_FORMAT = new Intl.NumberFormat("en", {
  minimumFractionDigits: 1,
  maximumFractionDigits: 1,
  roundingMode: "halfEven",
});
const filterForm = document.getElementById("filters");
const rankingTable = document.querySelector("#ranking table");
const aspectBodies = [...rankingTable.tBodies]; // by aspect index

// Returns the counts for the reviews that match the filters.
function countSelection() {
  const { phrases, terms, aspectNames } = getReport();
  const filters = readFilters();
  const reviewMatches = matchReviews(filters);
  const phraseCounts = countReviews(reviewMatches, [...phrases.name.keys()], phrases.name.length);
  return {
    filters,
    reviewCount: reviewMatches.filter(Boolean).length,
    aspects: rankByComplaints(reviewMatches, phrases.term.map((term) => terms.aspect[term]), aspectNames.length),
    terms: rankByComplaints(reviewMatches, phrases.term, terms.name.length),
    phraseCounts,
    phraseIndices: [...phraseCounts.keys()] // by descending count
      .filter((phrase) => phraseCounts[phrase])
      .sort((a, b) => phraseCounts[b] - phraseCounts[a]),
  };
}

// As format_percent in wording.py, which rounds an exact tie to the even digit.
function formatPercent(rate) {
  if (rate > 0 && rate < 0.001) return "<0.1%";
  return `${PERCENT_FORMAT.format(100 * rate)}%`;
}

function createButton(className, dataset, ...children) {
  const button = createElement("button", className, ...children);
  Object.assign(button.dataset, dataset);
  return button;
}

function createPhraseButton(phrase, label, selection) {
  const polarity = POLARITIES[getReport().phrases.polarity[phrase]];
  const count = createElement("small", "", formatCount(selection.phraseCounts[phrase]));
  return createButton(`phrase ${polarity}`, { phrase }, createElement("span", "", label), " ", count);
}

// Appends a page of `items` to `container`, and a button for the next page.
function appendPage(container, items, pageSize, createItem) {
  container.append(...items.slice(0, pageSize).map(createItem));
  if (items.length <= pageSize) return;
  const label = getReport().messages.more_items.replace("{count}", formatCount(items.length - pageSize));
  const button = createElement("button", "show-more", label);
  button.addEventListener("click", () => {
    button.remove();
    appendPage(container, items.slice(pageSize), pageSize, createItem);
  });
  container.append(button);
}

function createTermRow({ index, mentions, polarityCounts }, selection) {
  const { phrases, phraseCount, messages } = getReport();
  const phraseIndices = selection.phraseIndices.filter((phrase) => phrases.term[phrase] === index);
  const phraseLists = POLARITIES.map((_, polarity) => {
    const list = createElement("div", "");
    const listedPhrases = phraseIndices.filter((phrase) => phrases.polarity[phrase] === polarity);
    const pageSize = polarity === NEGATIVE ? PHRASE_PAGE_SIZE : phraseCount;
    appendPage(list, listedPhrases, pageSize, (phrase) => createPhraseButton(phrase, phrases.name[phrase], selection));
    return list;
  });
  const row = createElement(
    "div",
    "term",
    createButton("term-name", {}, formatTerm(index), " ", createElement("small", "muted", formatReviewCount(mentions))),
    createButton("term-count negative", { polarity: NEGATIVE }, `${formatCount(polarityCounts[NEGATIVE])} ${messages.complaint_unit}`),
    createElement("div", "term-phrases", ...phraseLists),
  );
  row.dataset.term = index;
  return row;
}

function updateTerms(aspect, selection) {
  const termsRow = aspectBodies[aspect].querySelector(".terms");
  const [cell] = termsRow.cells;
  cell.replaceChildren();
  if (termsRow.hidden) return;
  const terms = selection.terms.filter(({ index }) => getReport().terms.aspect[index] === aspect);
  appendPage(cell, terms, TERM_PAGE_SIZE, (term) => createTermRow(term, selection));
}

function updateAspect({ index, mentions, polarityCounts }, phraseIndices, selection) {
  const { phrases, phraseCount, messages } = getReport();
  const body = aspectBodies[index];
  body.querySelector(".count").textContent = formatCount(polarityCounts[NEGATIVE]);
  body.querySelector(".rate").textContent = formatPercent(polarityCounts[NEGATIVE] / selection.reviewCount);
  body.querySelector(".mentions").textContent = formatReviewCount(mentions);
  body.querySelectorAll(".bar button").forEach((segment, polarity) => {
    const count = polarityCounts[polarity];
    segment.style.flexGrow = count;
    segment.hidden = count === 0;
    segment.title = `${messages[POLARITIES[polarity]]} ${formatCount(count)}`;
  });
  for (const cell of body.querySelectorAll(".phrases")) {
    const polarity = Number(cell.dataset.polarity);
    const topPhrases = phraseIndices.filter((phrase) => phrases.polarity[phrase] === polarity).slice(0, phraseCount);
    cell.replaceChildren(...topPhrases.map((phrase) => createPhraseButton(phrase, formatPhrase(phrase), selection)));
  }
  updateTerms(index, selection);
}

function updateRanking() {
  const { phrases, terms } = getReport();
  const selection = countSelection();
  const phraseIndicesByAspect = aspectBodies.map(() => []);
  for (const phrase of selection.phraseIndices) {
    phraseIndicesByAspect[terms.aspect[phrases.term[phrase]]].push(phrase);
  }
  for (const aspect of selection.aspects) {
    updateAspect(aspect, phraseIndicesByAspect[aspect.index], selection);
  }
  rankingTable.replaceChildren(rankingTable.tHead, ...selection.aspects.map(({ index }) => aspectBodies[index]));
  document.getElementById("selection").textContent = describeQuery(selection.filters, selection.reviewCount);
}

aspectBodies.forEach((body, aspect) => {
  const toggle = body.querySelector(".toggle");
  toggle.addEventListener("click", () => {
    const termsRow = body.querySelector(".terms");
    termsRow.hidden = !termsRow.hidden;
    toggle.setAttribute("aria-expanded", !termsRow.hidden);
    updateTerms(aspect, countSelection());
  });
});
filterForm.addEventListener("input", updateRanking);
filterForm.addEventListener("submit", (event) => event.preventDefault());
requestAnimationFrame(() => setTimeout(getReport));
