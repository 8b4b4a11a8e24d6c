// Queries on the embedded data, which PageIndex in page_data.py builds. The three scripts form one
// module. They insert users' text only as text nodes, never as HTML.
const POLARITIES = ["negative", "neutral", "positive"];
const NEGATIVE = POLARITIES.indexOf("negative");
const REGEX_SYNTAX_PATTERN = /[\\^$.*+?()[\]{}|]/g; // older phones lack RegExp.escape
const formatCount = new Intl.NumberFormat("en").format;
let cachedReport; // parsed after the page is drawn, so that a large page opens quickly

function getReport() {
  return (cachedReport ??= JSON.parse(document.getElementById("data").textContent));
}

// Converts form values or data-* attributes into a query. An absent field matches everything.
function parseQuery(values) {
  const query = {};
  for (const [name, value] of Object.entries(values)) {
    if (value.trim() === "") continue;
    if (name === "search") query.search = value.trim();
    else if (name === "periods") query.periods = value.split(" ").map(Number);
    else query[name] = Number(value);
  }
  return query;
}

function readFilters() {
  return parseQuery(Object.fromEntries(new FormData(document.getElementById("filters"))));
}

// Returns one boolean per review.
function matchReviews({ periods, product, rating, search }) {
  const { reviews } = getReport();
  const searchPattern = search && new RegExp(search.replace(REGEX_SYNTAX_PATTERN, "\\$&"), "i");
  return reviews.text.map(
    (_, index) =>
      (periods === undefined || periods.includes(reviews.period[index])) &&
      (product === undefined || reviews.product[index] === product) &&
      (rating === undefined || reviews.rating[index] === rating) &&
      (search === undefined || searchPattern.test(reviews.text[index])),
  );
}

// Returns one boolean per phrase.
function matchPhrases({ aspect, term, phrase, polarity }) {
  const { phrases, terms } = getReport();
  return phrases.term.map(
    (termIndex, index) =>
      (aspect === undefined || terms.aspect[termIndex] === aspect) &&
      (term === undefined || termIndex === term) &&
      (phrase === undefined || index === phrase) &&
      (polarity === undefined || phrases.polarity[index] === polarity),
  );
}

// Counts the distinct matching reviews per key. `keys` has an integer below `keyCount` per phrase.
function countReviews(reviewMatches, keys, keyCount) {
  const { review: reviewIndices, phrase: phraseIndices } = getReport().opinions;
  const counts = new Int32Array(keyCount);
  const lastReviews = new Int32Array(keyCount).fill(-1); // the opinions are sorted by review
  for (let index = 0; index < reviewIndices.length; index++) {
    const review = reviewIndices[index];
    if (!reviewMatches[review]) continue;
    const key = keys[phraseIndices[index]];
    if (lastReviews[key] !== review) counts[key] += 1;
    lastReviews[key] = review;
  }
  return counts;
}

// Returns { index, mentions, polarityCounts } for each mentioned key, by descending complaints.
function rankByComplaints(reviewMatches, keys, keyCount) {
  const { phrases } = getReport();
  const stride = POLARITIES.length;
  const mentions = countReviews(reviewMatches, keys, keyCount);
  const polarityKeys = keys.map((key, phrase) => stride * key + phrases.polarity[phrase]);
  const counts = countReviews(reviewMatches, polarityKeys, stride * keyCount);
  return [...mentions.keys()]
    .filter((index) => mentions[index])
    .map((index) => ({
      index,
      mentions: mentions[index],
      polarityCounts: counts.subarray(stride * index, stride * (index + 1)),
    }))
    .sort((a, b) => b.polarityCounts[NEGATIVE] - a.polarityCounts[NEGATIVE] || b.mentions - a.mentions);
}

function formatReviewCount(count) {
  return `${formatCount(count)} ${getReport().messages.review_unit}`;
}

function formatPhrase(index) {
  const { phrases, terms } = getReport();
  return [terms.name[phrases.term[index]], phrases.name[index]].filter(Boolean).join(" → ");
}

function formatTerm(index) {
  const { terms, messages } = getReport();
  return terms.name[index] || messages.implicit_term;
}

function formatRating(rating) {
  return `${getReport().messages.rating} ${rating}`;
}

function describeQuery({ aspect, term, phrase, polarity, periods, product, rating, search }, reviewCount) {
  const { aspectNames, periodNames, productNames, messages } = getReport();
  const parts = [
    aspectNames[aspect],
    phrase === undefined ? term !== undefined && formatTerm(term) : formatPhrase(phrase),
    messages[POLARITIES[polarity]],
    periods && [...new Set([periods[0], periods.at(-1)])].map((index) => periodNames[index]).join(" – "),
    productNames[product],
    rating && formatRating(rating),
    search && `“${search}”`,
    formatReviewCount(reviewCount),
  ];
  return parts.filter(Boolean).join(" · ");
}

function createElement(tagName, className, ...children) {
  const element = document.createElement(tagName);
  element.className = className;
  element.append(...children);
  return element;
}
