"""The names and units that a log's columns may have. To read a new tool's export, add its words to these tables."""

import re
import unicodedata

from fermtwin.twin.schema.ranges import LAB_RANGES, RANGES

# Names are lower case with nothing between their words, and the most trusted comes first.
# `name=unit` marks a name that states its unit.
COLUMN_NAMES = {
    "time": "time timestamp timestampiso isotime datetime dateandtime timepoint date sampledate sampletime readingdate "
    "readingtime logdate logtime createdat createdon created recordedat measuredat epoch unixtime timeofday "
    "datum zeit uhrzeit zeitstempel fecha hora heure data",
    "hours": "hoursfrompitch=h hourssincepitch=h timefrompitch timesincepitch elapsedhours=h hourselapsed=h "
    "elapsedtime elapsed fermentationtime hours=h hrs=h time daysfrompitch=d dayssincepitch=d days=d day=d hour=h",
    "start": "pitchtime pitchdate pitched pitchedat starttime startdate started start batchstart brewdate",
    "sugar_g_l": "residualsugar rs sugar sugars reducingsugar glucosefructose",  # before plato, which has g/L too
    "plato": "plato=plato degp=plato degplato=plato degreesplato=plato computedgravity correctedgravity corrgravity "
    "correctedsg=sg sg=sg specificgravity=sg gravity apparentextract density extract currentgravity measuredgravity "
    "gravityreading sgreading=sg hydrometer hydrometerreading grav reportedgravity brix=plato degbrix=plato "
    "degreesbrix=plato bx=plato degbx=plato balling=plato baume=baume degbaume=baume degreesbaume=baume "
    "oechsle=points ochsle=points degoe=points degoechsle=points degochsle=points degreesoechsle=points "
    "gradoechsle=points gravitypoints=points points=points mostgewicht mustweight "
    "dichte extrakt densite densidad densidade densita sugar",
    "refractometer": "refractometer refract refractometerreading",
    "temp_c": "fluidtemp=c fluidtemperature beertemp beertemperature worttemp worttemperature musttemp musttemperature "
    "winetemp winetemperature liquidtemp liquidtemperature temp temperature fermentationtemp fermentationtemperature "
    "fermtemp fermentertemp fermentertemperature tanktemp tanktemperature degc=c celsius=c degf=f fahrenheit=f "
    "temperatur temperatura temperatuur",
    "ph": "ph phvalue phlevel phwert",
    "setpoint_c": "setpoint tempsetpoint temperaturesetpoint settemp settemperature targettemp targettemperature "
    "temptarget beerset beersetting",
    "pressure_bar": "pressure tankpressure headpressure",
    "co2_ppm": "co2",
    "ethanol_ppm": "ethanol",
    "ethanol_g_l": "ethanol alcohol",
    "biomass_g_l": "biomass",
    "nitrogen_mg_l": "yan=mgl nitrogen fan",
    "diacetyl_mg_l": "diacetyl vdk",
    "batch_id": "batchid batchnumber batchno batchnr batch batchname brewnumber brewid gyle lot lotnumber "
    "lotid lotno run runid runnumber runno",
    "tank_id": "tankid tank tankname tanknumber tankno fermenter fermentor fermenterid vessel fv batchlocations",
    "device": "sensorid deviceid device devicename color colour name",
    "brand": "brand beer beername recipe recipename productname",
    "style": "style stylename beerstyle",
    "product": "product",
    "og_plato": "og originalgravity originalextract startinggravity",
    "volume_l": "volume batchvolume batchsize wortvolume knockoutvolume kovolume volumen",
    "yeast_strain": "yeaststrain yeast strain yeastname yeasttype yeastused hefe hefestamm levure levadura lievito",
    "yeast_generation": "yeastgeneration yeastgen generation gen generationno generationnumber fuhrung generacion",
    "pitch_rate": "pitchrate pitchingrate yeastpitchrate yeastpitchingrate inoculationrate",
    "pitch_rate_unit": "pitchrateunit pitchrateunits",
    "addition": "addition additions additionname additive additives added ingredient ingredients adjunct adjuncts "
    "zugabe ajout adicion aggiunta",
    "addition_kind": "additionkind additiontype additivetype ingredienttype kind type",
    "amount": "additionamount amountadded additionquantity additionqty amount quantity qty dose dosage "
    "menge quantite cantidad",
    "amount_unit": "amountunit amountunits additionunit additionunits unit units uom einheit unite unidad",
    "note": "note notes comment comments remark remarks observation observations memo "
    "notiz notizen bemerkung bemerkungen kommentar commentaire commentaires remarques nota notas comentarios",
    "by": "by enteredby recordedby loggedby sampledby createdby operator initials",
    "status": "batchstatus status",
    "utc_offset": "utcoffset=h",
    "gravity_unit": "gravityunit gravityunits gravityformat",
    "temp_unit": "tempunit tempunits temperatureunit temperatureunits tempformat tempscale",
}
# These count too, but give way to a column with one of the names above. `name=?` marks one that needs a unit after it.
RARER_NAMES = {
    "time": "ts lastchanged lastupdated recorded logged loggedat sampledat receivedat publishedat unixtimestamp "
    "zeitpunkt messzeit messzeitpunkt horodatage horodateur ora orario marcatemporal",
    "hours": "t=? tag=d tage=d stunden=h jour=d jours=d heures=h dia=d dias=d horas=h giorno=d giorni=d ore=h "
    "zeit dauer temps duree tiempo tempo",
    "start": "anstelldatum braudatum startdatum datedebut datededebut fechadeinicio fechainicio datainizio",
    "sugar_g_l": "totalsugar totalsugars reducingsugars glufru glucfruc gf zucker restzucker gesamtzucker sucre sucres "
    "azucar azucares zucchero zuccheri",
    "plato": "ea restextrakt extraktgehalt spezifischesgewicht massevolumique extrait extracto estratto gravedad "
    "gravedadespecifica gravita gravitaspecifica pesospecifico gravite degbe=baume beaume=baume oe=points "
    "totalsolublesolids=? solublesolids=? tss=? sugars=? zucker=? sucre=? sucres=? azucar=? azucares=? zuccheri=?",
    "refractometer": "refraktometer refractometre refractometro rifrattometro",
    "temp_c": "tempdeg tdeg t=? temperaturas",
    "setpoint_c": "tempset temperatureset temperaturetarget solltemperatur solltemp temperatursoll tempsoll sollwert "
    "consigne consigna temperaturecible temperaturaobjetivo",
    "pressure_bar": "druck pression presion pressione",
    "ethanol_g_l": "alkohol alcool alcol etanol etanolo",
    "biomass_g_l": "biomasse biomasa biomassa",
    "nitrogen_mg_l": "stickstoff azote azoteassimilable nitrogeno nfa azoto apa",
    "diacetyl_mg_l": "diacetyle diacetilo diacetile",
    "batch_id": "charge chargennummer chargennr sud sudnummer brassin lote partida lotto cotta",
    "tank_id": "gartank behalter cuve fermenteur tanque deposito fermentador serbatoio vasca fermentatore",
    "brand": "biersorte rezept recette receta ricetta",
    "style": "variety varietal grape grapes grapevariety rebsorte cepage variedad vitigno",
    "og_plato": "stammwurze densiteinitiale densidadinicial densitainiziale",
    "note": "anmerkung anmerkungen remarque comentario observaciones commento commenti osservazioni",
}
MEASURED = (*RANGES, *LAB_RANGES, "refractometer")
# A table that has one of these can show a ferment's progress.
PROGRESS_FIELDS = {"plato", "refractometer", "sugar_g_l", "co2_ppm", "ethanol_ppm"}
# A table whose `entry` column holds these words, as fermtwin's export does, says itself what each row is.
ENTRY_WORDS = ("pitch", "reading", "sample", "addition", "fill", "transfer", "note", "end")
# These columns are read only in such a table. Elsewhere their names may mean anything.
TYPED_COLUMN_NAMES = {
    "entry": "entry",
    "event_id": "id entryid",
    "microseconds": "microseconds",
    "sensor_id": "sensor sensorid",
    "method": "method",
    "diacetyl_passed": "diacetyltest",
    "abv_percent": "abv",
    "real_extract_plato": "realextract",
    "wort_correction_factor": "wortcorrectionfactor",
    "hydrometer_temp_c": "hydrometertemperature",
    "calibration_temp_c": "calibrationtemperature",
    "extract_kg": "addedextract",
    "to_tank_id": "totank",
    "to_batch_id": "tobatch",
    "operation": "operation",
    "stage": "stage",
    "normal": "normalforthisbeer",
}

# The ways in which each field's units are written. `spelling=unit` maps a spelling to our name for the unit.
_OECHSLE = "oechsle=points ochsle=points oe=points oedeg=points gradoechsle=points"  # the same scale as gravity points
_GRAVITY = (
    "plato p=plato brix=plato bx=plato baume be=baume sg g=sg gcm3=sg gml=sg kgl=sg kgm3=sg gl=sg "
    "ww=plato gew=plato gg=plato mas=plato gcc=sg kgdm3=sg "
    f"points pts=points gravitypoints=points gu=points {_OECHSLE}"
)
_TEMPERATURE = "c celsius=c f fahrenheit=f"
_ZONE = "utc gmt=utc ms=utc"
_UNIT_SPELLINGS = {
    "time": _ZONE,
    "start": _ZONE,
    "hours": "h hr=h hrs=h hour=h hours=h d day=d days=d min minutes=min "
    "std=h stunden=h heures=h horas=h ore=h tage=d j=d jours=d dias=d giorni=d",
    "plato": _GRAVITY,
    "og_plato": _GRAVITY,
    "temp_c": _TEMPERATURE,
    "setpoint_c": _TEMPERATURE,
    "pressure_bar": "bar barg=bar psi psig=psi kpa",
    "co2_ppm": "ppm",
    "ethanol_ppm": "ppm",
    "ethanol_g_l": "gl vol vv=vol abv=vol",
    "biomass_g_l": "gl",
    "refractometer": f"brix bx=brix {_OECHSLE}",
    "sugar_g_l": "gl",
    "nitrogen_mg_l": "mgl mgnl=mgl ppm=mgl",
    "diacetyl_mg_l": "mgl ppm=mgl ppb ugl=ppb μgl=ppb",
    "volume_l": "l litres=l liters=l hl bbl bbls=bbl barrels=bbl gal gallons=gal",
    "amount": "g gram=g grams=g kg kgs=kg kilos=kg oz ounces=oz lb lbs=lb pound=lb pounds=lb ml l litre=l litres=l "
    "liter=l liters=l gal gallon=gal gallons=gal gl=g_per_l gperl=g_per_l ghl=g_per_hl gperhl=g_per_hl "
    "lbbbl=lb_per_bbl lbsbbl=lb_per_bbl lbperbbl=lb_per_bbl lb1000gal=lb_per_1000_gal "
    "lbs1000gal=lb_per_1000_gal lbper1000gal=lb_per_1000_gal lbkgal=lb_per_1000_gal lbskgal=lb_per_1000_gal",
    "utc_offset": "h",
    "real_extract_plato": _GRAVITY,
    "hydrometer_temp_c": _TEMPERATURE,
    "calibration_temp_c": _TEMPERATURE,
    "extract_kg": "kg lb",
}
# Values cannot tell bar from psi, so these columns count only with a unit in the header.
NEED_A_UNIT = {"hours", "pressure_bar", "co2_ppm", "ethanol_ppm", "ethanol_g_l", "biomass_g_l", "extract_kg"}
NEED_A_UNIT |= LAB_RANGES.keys()
# Beside a date, these are a tally or a clock rather than the time from the pitch.
TALLIES = {"day", "days", "hour"}


def parse_words(words: str) -> dict[str, str]:
    """Split `word=unit` entries into a mapping. A bare word maps to the empty string."""
    return dict(word.partition("=")[::2] for word in words.split())


UNITS = {
    field: {
        prefix + spelling: unit or spelling
        for spelling, unit in parse_words(words).items()
        for prefix in ("", "deg", "degrees", "degree", "in", "indeg", "grad", "degre", "degres", "grados", "gradi")
    }
    for field, words in _UNIT_SPELLINGS.items()
}


def words_of(text: str) -> list[str]:
    """Split text into lower-case words without accents. A degree sign becomes "deg"."""
    letters = unicodedata.normalize("NFKD", re.sub("[°º˚ª]", " deg", text).replace("∆", "Δ")).casefold()
    return re.findall(r"[^\W_]+", "".join(letter for letter in letters if not unicodedata.combining(letter)))


def key_of(text: str) -> str:
    """Return a header without its letter case, accents, spaces and punctuation, for comparing with others."""
    return "".join(words_of(text))


def unit_of(field: str, text: str) -> str | None:
    """Return the unit that `text` spells, or None if the field has no such unit."""
    return UNITS.get(field, {}).get(key_of(text))
