#include "headrace/models/decoder/conversation.h"

#include <algorithm>

#include "headrace/features/pauses.h"
#include "headrace/models/marlin.h"

namespace headrace::decoder {
namespace {

using Kind = PromptPiece::Kind;

}  // namespace

Conversation::Conversation(const Checkpoint& checkpoint, const Senses& senses, int vocabulary)
    : tokenizer_(load_tokenizer(checkpoint.folder)),
      format_(load_chat_format(checkpoint.folder)),
      vision_(senses.vision.get()),
      hearing_(senses.hearing.get()),
      vocabulary_(vocabulary),
      writes_stray_tags_(is_marlin(checkpoint.config)) {
  if (!format_ || format_->thought_marks().open.empty()) return;
  opens_thought_ = tokenizer_->special(format_->thought_marks().open);
  closes_thought_ = tokenizer_->special(format_->thought_marks().close);
}

std::string_view Conversation::in_reply(int token, int previous) const {
  if (token == opens_thought_) return "<think>";
  if (token == closes_thought_) return "</think>";
  const std::string_view bytes = tokenizer_->bytes(token);
  return previous == opens_thought_ && bytes == format_->thought_marks().label ? std::string_view() : bytes;
}

Prompt Conversation::take(PromptWriter& writer) const {
  Prompt prompt = writer.take();
  if (!prompt.tokens.empty() && std::ranges::max(prompt.tokens) >= vocabulary_) {
    throw RowError("the tokenizer gave the token {}, and the model has only {}", std::ranges::max(prompt.tokens),
                   vocabulary_);
  }
  return prompt;
}

// A tower takes only so much at a time, so a longer sound is played as several.
void Conversation::play(const Sound& sound, PromptWriter& writer) const {
  constexpr size_t kMost = size_t{kPieceSeconds} * kSampleRate;
  std::span<const float> rest = sound.samples;
  while (rest.size() > kMost) {
    const size_t pause = find_pause(rest.first(kMost));
    hearing_->play(rest.first(pause), writer);
    rest = rest.subspan(pause);
  }
  hearing_->play(rest, writer);
}

Kind Conversation::kind_of(const MessagePart& media) const {
  if (std::holds_alternative<std::shared_ptr<const Sound>>(media)) {
    if (hearing_ == nullptr) throw RowError("this model takes no audio");
    return Kind::sound;
  }
  if (vision_ == nullptr) {
    throw RowError("this model takes only text{}, not images or video", hearing_ == nullptr ? "" : " and audio");
  }
  return std::holds_alternative<std::shared_ptr<Frames>>(media) ? Kind::video : Kind::image;
}

void Conversation::show(const MessagePart& media, Detail detail, PromptWriter& writer, Start& start) const {
  if (const auto* sound = std::get_if<std::shared_ptr<const Sound>>(&media)) {
    play(**sound, writer);
    start.remedy = "Send less audio";
  } else if (const auto* video = std::get_if<std::shared_ptr<Frames>>(&media)) {
    vision_->show(**video, detail, writer);
    if (hearing_ != nullptr && (*video)->sound() != nullptr) play(*(*video)->sound(), writer);
    start.remedy = "Lower --max-frames or --fps";
  } else {
    vision_->show(*std::get<std::shared_ptr<const Picture>>(media), detail, writer);
    if (detail.tiles) start.remedy = "Give --no-tiles, or fewer images";
    if (vision_->heeds_max_pixels()) start.remedy = "Lower --max-pixels, or give fewer images";
  }
}

void Conversation::write_messages(const Request& request, PromptWriter& writer, Start& start) const {
  if (!format_) throw RowError("this model has no chat template, so it can only continue a text: give --raw");
  std::vector<Turn> turns;
  std::vector<const MessagePart*> media;
  for (const Message& message : request.messages) {
    Turn& turn = turns.emplace_back(Turn{.role = message.role});
    for (const MessagePart& part : message.parts) {
      if (const auto* text = std::get_if<std::string>(&part)) {
        turn.pieces.push_back({Kind::text, *text});
        continue;
      }
      turn.pieces.push_back({.kind = kind_of(part)});
      media.push_back(&part);
    }
  }
  const bool scoring = !request.branches.empty();
  if (scoring) turns.back().pieces.push_back({.kind = Kind::cut});

  const ChatOptions& chat = request.options.chat;
  const bool think = chat.think.value_or(format_->usually_thinks()) && !scoring;
  const std::vector<PromptPiece> pieces = format_->render(turns, think);
  const auto cut = std::ranges::find(pieces, Kind::cut, &PromptPiece::kind);
  auto next = media.begin();
  for (const PromptPiece& piece : std::span(pieces.begin(), cut)) {
    if (piece.kind == Kind::image || piece.kind == Kind::video || piece.kind == Kind::sound) {
      show(**next++, {chat.tiles, chat.max_pixels}, writer, start);
    } else {
      writer.add_piece(piece);
    }
  }
  if (cut != pieces.end()) start.after_question.assign(cut + 1, pieces.end());
  start.gap = format_->gap();
  start.stray_tags = writes_stray_tags_ && !think;
  if (pieces.back().text.ends_with("<think>\n")) start.reopening = "<think>\n";
}

Conversation::Start Conversation::start(const Request& request) const {
  Start start = {.remedy = "Shorten the text"};
  PromptWriter writer(*tokenizer_);
  if (request.messages.empty()) {
    writer.add_tokens(tokenizer_->opening());
    writer.add_text(request.text);
  } else {
    write_messages(request, writer, start);
  }
  start.prompt = take(writer);
  if (start.prompt.tokens.empty()) throw RowError("the prompt is empty");
  return start;
}

Conversation::BranchTokens Conversation::branch(const Start& start, const ScoredBranch& branch) const {
  PromptWriter writer(*tokenizer_);
  writer.add_text(branch.question);
  for (const PromptPiece& piece : start.after_question) writer.add_piece(piece);
  if (!branch.lead.empty()) writer.add_text(start.gap);
  writer.add_text(branch.lead);
  BranchTokens tokens = {.shared = take(writer).tokens};
  for (const std::string& answer : branch.answers) {
    if (branch.lead.empty()) writer.add_text(start.gap);
    writer.add_text(answer);
    tokens.answers.push_back(take(writer).tokens);
  }
  return tokens;
}

}  // namespace headrace::decoder
