// The dialog that lists the reviews behind a figure.
const PAGE_SIZE = 50;
const dialog = document.querySelector("dialog");
const reviewList = dialog.querySelector("ol");
const moreButton = document.getElementById("more");
let listedReviews;

// Combines the data-* attributes of `button` and its ancestors with the filters of its section.
function readQuery(button) {
  const values = {};
  for (let element = button; element; element = element.parentElement) {
    Object.assign(values, element.dataset);
  }
  return { ...(button.closest("#ranking") && readFilters()), ...parseQuery(values) };
}

// Returns { index, opinionIndices } per review: complaints first, then by descending confidence.
function findReviews(query) {
  const { opinions, phrases } = getReport();
  const reviewMatches = matchReviews(query);
  const phraseMatches = matchPhrases(query);
  const opinionIndicesByReview = new Map();
  if (query.aspect === undefined) {
    reviewMatches.forEach((isMatch, review) => isMatch && opinionIndicesByReview.set(review, []));
  }
  opinions.review.forEach((review, index) => {
    if (!reviewMatches[review] || !phraseMatches[opinions.phrase[index]]) return;
    if (!opinionIndicesByReview.has(review)) opinionIndicesByReview.set(review, []);
    opinionIndicesByReview.get(review).push(index);
  });
  const reviews = Array.from(opinionIndicesByReview, ([index, opinionIndices]) => ({
    index,
    opinionIndices,
    polarity: Math.min(POLARITIES.length, ...opinionIndices.map((i) => phrases.polarity[opinions.phrase[i]])),
    confidence: Math.max(0, ...opinionIndices.map((i) => opinions.confidence[i])), // 0 if unknown
  }));
  return reviews.sort((a, b) => a.polarity - b.polarity || b.confidence - a.confidence);
}

function createHighlightedText({ index, opinionIndices }) {
  const { reviews, opinions, phrases } = getReport();
  // The offsets count code points, whereas string indices count UTF-16 code units.
  const characters = Array.from(reviews.text[index]);
  const paragraph = createElement("p", "text");
  let offset = 0;
  for (const opinion of opinionIndices.sort((a, b) => opinions.start[a] - opinions.start[b])) {
    const start = Math.max(offset, opinions.start[opinion]);
    const end = opinions.end[opinion];
    if (end <= start) continue;
    const polarity = POLARITIES[phrases.polarity[opinions.phrase[opinion]]];
    const mark = createElement("mark", polarity, characters.slice(start, end).join(""));
    paragraph.append(characters.slice(offset, start).join(""), mark);
    offset = end;
  }
  paragraph.append(characters.slice(offset).join(""));
  return paragraph;
}

function createReviewItem(review) {
  const { reviews, productNames, messages } = getReport();
  const { index, confidence } = review;
  const details = [
    `#${reviews.number[index]}`,
    reviews.date[index],
    productNames[reviews.product[index]],
    reviews.rating[index] && formatRating(reviews.rating[index]),
    confidence && `${messages.confidence} ${confidence}%`,
  ];
  const detailsLine = createElement("p", "muted", details.filter(Boolean).join(" · "));
  return createElement("li", "", createHighlightedText(review), detailsLine);
}

function showNextPage() {
  const startIndex = reviewList.children.length;
  reviewList.append(...listedReviews.slice(startIndex, startIndex + PAGE_SIZE).map(createReviewItem));
  moreButton.hidden = reviewList.children.length >= listedReviews.length;
}

function openDialog(button) {
  const query = readQuery(button);
  listedReviews = findReviews(query);
  dialog.querySelector("h2").textContent = describeQuery(query, listedReviews.length);
  reviewList.replaceChildren();
  showNextPage();
  dialog.showModal();
  dialog.scrollTop = 0;
}

moreButton.addEventListener("click", showNextPage);
document.addEventListener("click", ({ target }) => {
  const button = target.closest("section :is(button, [role=button]):not(.toggle, .show-more)");
  if (button) openDialog(button);
});
document.addEventListener("keydown", (event) => {
  // A point in a chart is an SVG element, which a key press does not click.
  if (!["Enter", " "].includes(event.key) || !event.target.matches("[role=button]")) return;
  event.preventDefault();
  openDialog(event.target);
});
