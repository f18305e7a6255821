// Written by `cuferry generate`, with:
//   --type Terrain
//   --type Catalogue
//   --type Chain
//   --type Guarded
//   --type Tree
//   --type Label
//   --type Library
//   --type Batch
//   --type Page
//   --type Particle
//   --type Packet
//   --type Samples
//   --type Network
//   --type Ledger
//   --length Terrain.heights=size
//   --length Buffer.values=size
//   --length Batch.numbers=size
//   --length Page.patches=size
//   --length Particle.flags=size
//   --length Packet.signal=1
//   --length Samples.values=size
//   --length 'Network.weights=layers - 1'
//   --length 'Network.weights[i]=2'
//   --shallow Guarded.lock
//   --shallow Network.users
//   --shallow Packet.scratch
#pragma once

#include <cuferry/describe.h>

#include "standard.h"

template struct cf::name<struct cuferry_Chain_Link_tag, Chain::Link>;
using cuferry_Chain_Link = cf::named<cuferry_Chain_Link_tag>::type;
template struct cf::name<struct cuferry_Guarded_Mode_tag, Guarded::Mode>;
using cuferry_Guarded_Mode = cf::named<cuferry_Guarded_Mode_tag>::type;
template struct cf::name<struct cuferry_Guarded_hidden_tag, cf::member_type<&Guarded::hidden>>;
using cuferry_Guarded_hidden = cf::named<cuferry_Guarded_hidden_tag>::type;

template <>
struct cf::twin<Patch>;
template <>
struct cf::twin<cuferry_Chain_Link>;
template <>
struct cf::twin<Asset>;

template <>
struct cf::twin<Terrain> {
    cf::twin<::Patch>* chosen;
    cf::span<cf::twin<::Patch>> patches;
    cf::span<::Material> materials;
    ::Material* first;
    ::Material* second;
    cf::span<int> halves[2];
    cf::span<bool> mask;
    int size;
    double* heights;
};

template <>
struct cf::twin<Catalogue> {
    cf::map<cf::span<char>, cf::span<int>> by_name;
    cf::map<int, ::Material> by_number;
    cf::span<long> codes;
    cf::span<::Material> queue;
    ::Material* last;
};

template <>
struct cf::twin<Chain> {
    cf::twin<cuferry_Chain_Link>* head;
};

template <>
struct cf::twin<Guarded> {
    cuferry_Guarded_Mode mode;
    cuferry_Guarded_hidden hidden;
    std::mutex lock;
    cf::span<wchar_t> title;
    std::chrono::duration<long, std::ratio<1, 1>> age;
    std::pair<int, cf::span<char>> label;
    cf::twin<::Guarded>* self;
};

template <>
struct cf::twin<Tree> {
    cf::span<cf::twin<::Tree>> children;
};

template <>
struct cf::twin<Label> {
    cf::span<char> text;
    const char* tail;
};

template <>
struct cf::twin<Library> {
    ::Material* part;
    cf::span<cf::twin<::Asset>*> assets;
    cf::twin<::Asset>* guest;
    cf::span<::Material> own;
};

template <>
struct cf::twin<Batch> {
    ::Buffer* buffer;
    int size;
    long* numbers;
};

template <>
struct cf::twin<Page> {
    int size;
    cf::twin<::Patch>* patches;
};

template <>
struct cf::twin<Particle> {
    cf::span<char> name;
    short charge;
    cf::span<double> track;
    int size;
    const char* flags;
};

template <>
struct cf::twin<Packet> {
    cf::span<::element> elements;
    ::Material Material;
    ::Material spare;
    cf::span<std::byte> payload;
    ::Id sender;
    volatile int* signal;
    char tag;
    alignas(32) float lanes[4];
    struct ::settings settings;
    void* scratch;
};

template <>
struct cf::twin<Samples> {
    int size;
    float* values;
};

template <>
struct cf::twin<Ledger> {
    cf::span<cf::span<float>> rows;
    ::Buffer view;
};

template <>
struct cf::twin<Patch> {
    cf::span<char> name;
    cf::span<float> weights;
    cf::optional<cf::span<int>> extra;
    ::Material* material;
};

template <>
struct cf::twin<cuferry_Chain_Link> {
    int value;
    cf::twin<cuferry_Chain_Link>* previous;
    cf::twin<cuferry_Chain_Link>* next;
};

template <>
struct cf::twin<Asset> {
    cf::span<char> name;
    cf::span<::Material> layers;
    cf::twin<::Asset>* next;
    cf::twin<::Asset>* previous;
};

CUFERRY_BEGIN_DESCRIPTIONS

template struct cf::describe<Terrain, 192,
    cf::member<&Terrain::chosen, cf::at<offsetof(Terrain, chosen), 0, 8>,
               cf::as<&cf::twin<Terrain>::chosen>, cf::one>,
    cf::member<&Terrain::patches, cf::at<offsetof(Terrain, patches), 8, 24>,
               cf::as<&cf::twin<Terrain>::patches>>,
    cf::member<&Terrain::materials, cf::at<offsetof(Terrain, materials), 32, 24>,
               cf::as<&cf::twin<Terrain>::materials>>,
    cf::member<&Terrain::first, cf::at<offsetof(Terrain, first), 56, 16>,
               cf::as<&cf::twin<Terrain>::first>, cf::one>,
    cf::member<&Terrain::second, cf::at<offsetof(Terrain, second), 72, 16>,
               cf::as<&cf::twin<Terrain>::second>, cf::one>,
    cf::member<&Terrain::halves, cf::at<offsetof(Terrain, halves), 88, 48>,
               cf::as<&cf::twin<Terrain>::halves>>,
    cf::member<&Terrain::mask, cf::at<offsetof(Terrain, mask), 136, 40>,
               cf::as<&cf::twin<Terrain>::mask>>,
    cf::member<&Terrain::size, cf::at<offsetof(Terrain, size), 176, 4>,
               cf::as<&cf::twin<Terrain>::size>>,
    cf::member<&Terrain::heights, cf::at<offsetof(Terrain, heights), 184, 8>,
               cf::as<&cf::twin<Terrain>::heights>, cf::length<&Terrain::size>>>;

template struct cf::describe<Catalogue, 240,
    cf::member<&Catalogue::by_name, cf::at<offsetof(Catalogue, by_name), 0, 56>,
               cf::as<&cf::twin<Catalogue>::by_name>>,
    cf::member<&Catalogue::by_number, cf::at<offsetof(Catalogue, by_number), 56, 48>,
               cf::as<&cf::twin<Catalogue>::by_number>>,
    cf::member<&Catalogue::codes, cf::at<offsetof(Catalogue, codes), 104, 48>,
               cf::as<&cf::twin<Catalogue>::codes>>,
    cf::member<&Catalogue::queue, cf::at<offsetof(Catalogue, queue), 152, 80>,
               cf::as<&cf::twin<Catalogue>::queue>>,
    cf::member<&Catalogue::last, cf::at<offsetof(Catalogue, last), 232, 8>,
               cf::as<&cf::twin<Catalogue>::last>, cf::one>>;

template struct cf::describe<Chain, 8,
    cf::member<&Chain::head, cf::at<offsetof(Chain, head), 0, 8>, cf::as<&cf::twin<Chain>::head>,
               cf::one>>;

template struct cf::describe<Guarded, 144,
    cf::member<&Guarded::mode, cf::at<offsetof(Guarded, mode), 0, 4>,
               cf::as<&cf::twin<Guarded>::mode>>,
    cf::member<&Guarded::hidden, cf::at<offsetof(Guarded, hidden), 4, 4>,
               cf::as<&cf::twin<Guarded>::hidden>, cf::plain>,
    cf::member<&Guarded::lock, cf::at<offsetof(Guarded, lock), 8, 40>,
               cf::as<&cf::twin<Guarded>::lock>, cf::opaque>,
    cf::member<&Guarded::title, cf::at<offsetof(Guarded, title), 48, 32>,
               cf::as<&cf::twin<Guarded>::title>>,
    cf::member<&Guarded::age, cf::at<offsetof(Guarded, age), 80, 8>,
               cf::as<&cf::twin<Guarded>::age>, cf::plain>,
    cf::member<&Guarded::label, cf::at<offsetof(Guarded, label), 88, 40>,
               cf::as<&cf::twin<Guarded>::label>>,
    cf::member<&Guarded::self, cf::at<offsetof(Guarded, self), 128, 16>,
               cf::as<&cf::twin<Guarded>::self>, cf::one>>;

template struct cf::describe<Tree, 24,
    cf::member<&Tree::children, cf::at<offsetof(Tree, children), 0, 24>,
               cf::as<&cf::twin<Tree>::children>>>;

template struct cf::describe<Label, 40,
    cf::member<&Label::text, cf::at<offsetof(Label, text), 0, 32>, cf::as<&cf::twin<Label>::text>>,
    cf::member<&Label::tail, cf::at<offsetof(Label, tail), 32, 8>, cf::as<&cf::twin<Label>::tail>,
               cf::text>>;

template struct cf::describe<Library, 80,
    cf::member<&Library::part, cf::at<offsetof(Library, part), 0, 16>,
               cf::as<&cf::twin<Library>::part>, cf::one>,
    cf::member<&Library::assets, cf::at<offsetof(Library, assets), 16, 24>,
               cf::as<&cf::twin<Library>::assets>, cf::one>,
    cf::member<&Library::guest, cf::at<offsetof(Library, guest), 40, 16>,
               cf::as<&cf::twin<Library>::guest>, cf::one>,
    cf::member<&Library::own, cf::at<offsetof(Library, own), 56, 24>,
               cf::as<&cf::twin<Library>::own>>>;

template struct cf::describe<Batch, 40,
    cf::member<&Batch::buffer, cf::at<offsetof(Batch, buffer), 0, 16>,
               cf::as<&cf::twin<Batch>::buffer>, cf::one>,
    cf::member<&Batch::size, cf::at<offsetof(Batch, size), 16, 4>, cf::as<&cf::twin<Batch>::size>>,
    cf::member<&Batch::numbers, cf::at<offsetof(Batch, numbers), 24, 16>,
               cf::as<&cf::twin<Batch>::numbers>, cf::length<&Batch::size>>>;

template struct cf::describe<Page, 16,
    cf::member<&Page::size, cf::at<offsetof(Page, size), 0, 4>, cf::as<&cf::twin<Page>::size>>,
    cf::member<&Page::patches, cf::at<offsetof(Page, patches), 8, 8>,
               cf::as<&cf::twin<Page>::patches>, cf::length<&Page::size>>>;

template struct cf::describe<Particle, 80,
    cf::member<&Particle::name, cf::at<offsetof(Particle, name), 0, 32>,
               cf::as<&cf::twin<Particle>::name>>,
    cf::member<&Particle::charge, cf::at<offsetof(Particle, charge), 32, 2>,
               cf::as<&cf::twin<Particle>::charge>>,
    cf::member<&Particle::track, cf::at<offsetof(Particle, track), 40, 24>,
               cf::as<&cf::twin<Particle>::track>>,
    cf::member<&Particle::size, cf::at<offsetof(Particle, size), 64, 4>,
               cf::as<&cf::twin<Particle>::size>>,
    cf::member<&Particle::flags, cf::at<offsetof(Particle, flags), 72, 8>,
               cf::as<&cf::twin<Particle>::flags>, cf::length<&Particle::size>>>;

template struct cf::describe<Packet, 128,
    cf::member<&Packet::elements, cf::at<offsetof(Packet, elements), 0, 24>,
               cf::as<&cf::twin<Packet>::elements>>,
    cf::member<&Packet::Material, cf::at<offsetof(Packet, Material), 24, 8>,
               cf::as<&cf::twin<Packet>::Material>>,
    cf::member<&Packet::spare, cf::at<offsetof(Packet, spare), 32, 8>,
               cf::as<&cf::twin<Packet>::spare>>,
    cf::member<&Packet::payload, cf::at<offsetof(Packet, payload), 40, 24>,
               cf::as<&cf::twin<Packet>::payload>>,
    cf::member<&Packet::sender, cf::at<offsetof(Packet, sender), 64, 4>,
               cf::as<&cf::twin<Packet>::sender>>,
    cf::member<&Packet::signal, cf::at<offsetof(Packet, signal), 72, 8>,
               cf::as<&cf::twin<Packet>::signal>, cf::length<1>>,
    cf::member<&Packet::tag, cf::at<offsetof(Packet, tag), 80, 1>, cf::as<&cf::twin<Packet>::tag>>,
    cf::member<&Packet::lanes, cf::at<offsetof(Packet, lanes), 96, 16>,
               cf::as<&cf::twin<Packet>::lanes>>,
    cf::member<&Packet::settings, cf::at<offsetof(Packet, settings), 112, 4>,
               cf::as<&cf::twin<Packet>::settings>>,
    cf::member<&Packet::scratch, cf::at<offsetof(Packet, scratch), 120, 8>,
               cf::as<&cf::twin<Packet>::scratch>, cf::shallow>>;

template struct cf::describe<Samples, 16,
    cf::member<&Samples::size, cf::at<offsetof(Samples, size), 0, 4>,
               cf::as<&cf::twin<Samples>::size>>,
    cf::member<&Samples::values, cf::at<offsetof(Samples, values), 8, 8>,
               cf::as<&cf::twin<Samples>::values>, cf::length<&Samples::size>>>;

template struct cf::describe<Network, 24,
    cf::member<&Network::layers, cf::at<offsetof(Network, layers), 0, 4>>,
    cf::member<&Network::weights, cf::at<offsetof(Network, weights), 8, 8>,
               cf::minus<cf::length<&Network::layers>, cf::length<1>>, cf::length<2>>,
    cf::member<&Network::users, cf::at<offsetof(Network, users), 16, 8>, cf::shallow>>;

template struct cf::describe<Ledger, 40,
    cf::member<&Ledger::rows, cf::at<offsetof(Ledger, rows), 0, 24>,
               cf::as<&cf::twin<Ledger>::rows>>,
    cf::member<&Ledger::view, cf::at<offsetof(Ledger, view), 24, 16>,
               cf::as<&cf::twin<Ledger>::view>>>;

template struct cf::describe<Patch, 96,
    cf::member<&Patch::name, cf::at<offsetof(Patch, name), 0, 32>, cf::as<&cf::twin<Patch>::name>>,
    cf::member<&Patch::weights, cf::at<offsetof(Patch, weights), 32, 24>,
               cf::as<&cf::twin<Patch>::weights>>,
    cf::member<&Patch::extra, cf::at<offsetof(Patch, extra), 56, 32>,
               cf::as<&cf::twin<Patch>::extra>>,
    cf::member<&Patch::material, cf::at<offsetof(Patch, material), 88, 8>,
               cf::as<&cf::twin<Patch>::material>, cf::one>>;

template struct cf::describe<Material, 8,
    cf::member<&Material::density, cf::at<offsetof(Material, density), 0, 4>>,
    cf::member<&Material::kind, cf::at<offsetof(Material, kind), 4, 2>>>;

template struct cf::describe<Chain::Link, 24,
    cf::member<&Chain::Link::value, cf::at<offsetof(Chain::Link, value), 0, 4>,
               cf::as<&cf::twin<cuferry_Chain_Link>::value>>,
    cf::member<&Chain::Link::previous, cf::at<offsetof(Chain::Link, previous), 8, 8>,
               cf::as<&cf::twin<cuferry_Chain_Link>::previous>, cf::one>,
    cf::member<&Chain::Link::next, cf::at<offsetof(Chain::Link, next), 16, 8>,
               cf::as<&cf::twin<cuferry_Chain_Link>::next>, cf::one>>;

template struct cf::describe<Asset, 104,
    cf::member<&Asset::name, cf::at<offsetof(Asset, name), 16, 32>,
               cf::as<&cf::twin<Asset>::name>>,
    cf::member<&Asset::layers, cf::at<offsetof(Asset, layers), 48, 24>,
               cf::as<&cf::twin<Asset>::layers>>,
    cf::member<&Asset::next, cf::at<offsetof(Asset, next), 72, 16>,
               cf::as<&cf::twin<Asset>::next>, cf::one>,
    cf::member<&Asset::previous, cf::at<offsetof(Asset, previous), 88, 16>,
               cf::as<&cf::twin<Asset>::previous>, cf::one>>;

template struct cf::describe<Buffer, 16,
    cf::member<&Buffer::size, cf::at<offsetof(Buffer, size), 0, 4>>,
    cf::member<&Buffer::values, cf::at<offsetof(Buffer, values), 8, 8>, cf::length<&Buffer::size>>>;

template struct cf::describe<element, 4,
    cf::member<&element::number, cf::at<offsetof(element, number), 0, 4>>>;

template struct cf::describe<struct settings, 4,
    cf::member<&settings::level, cf::at<offsetof(struct settings, level), 0, 4>>>;

CUFERRY_END_DESCRIPTIONS
